# `python sweep.py --help` lists every key and its value. Set a key on the command line, as
# key=value, or in this file, as `key: value`. docs/configuration.md has examples.
defaults:
  - library_keys  # every key, from sweeps/plan/keys.py
  - _self_
  - override hydra/sweeper: grid
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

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
