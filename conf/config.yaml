# docs/configuration.md explains each key. Give any of them on the command line: key=value.
defaults:
  - library_keys  # the fields of decoding.Settings and of sweeps.records.AnalysisOptions
  - _self_
  - preset: auto
  - override hydra/sweeper: grid
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

# The model
model: google-t5/t5-small
langs: null  # the test set's own
prompt: null  # the model's own
device: auto
precision: fp32
truncate: false

# The test set
data: sample
src: null
ref: null
docs: null
columns: {src: null, ref: null, docs: null}
seeds: 5
sentences: null  # per seed; null splits the whole test set

# The run
out: null  # a new folder under results/
store: results/store.db
reuse: true
dry_run: false
tracking: true
mlflow_experiment: null
log_texts: null
workers: null  # every core
memory_mb: null
shards: null  # with a launcher: one per job slot

hydra:
  job:
    name: decoding-sweep
  help:
    template: |
      Decode a grid of search settings and compare its cells. For example:

        decoding-sweep -m beam_size=1,2,3,5,10
        decoding-sweep -m alpha=0,0.6,1 model=my/model src=test.en ref=test.de
        decoding-sweep -m +experiment=alpha dry_run=true

      In a clone, type `python sweep.py` for `decoding-sweep`. Commas sweep a key.

      == Groups ==
      $APP_CONFIG_GROUPS
      ${key_help:}
      --hydra-help lists Hydra's own flags and launchers.
