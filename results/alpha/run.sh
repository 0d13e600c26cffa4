#!/usr/bin/env bash
# The study's sweeps. Run from the top of a clone: results/alpha/run.sh [NAME ...]
# README.md says what goes into results/inputs/. Each summary.json is copied beside this script.
set -euo pipefail
wanted=" $* "

sweep() {
  local name=$1
  shift
  [[ $wanted == "  " || $wanted == *" $name "* ]] || return 0
  python sweep.py -m "$@" out="results/alpha-runs/$name"
  mkdir -p "results/alpha/$name"
  sed "s#$PWD/##g" "results/alpha-runs/$name/summary.json" >"results/alpha/$name/summary.json"
}

ntrex=results/inputs/ntrex
news=(src=$ntrex/newstest2019-src.eng.txt docs=$ntrex/DOCUMENT_IDS.tsv sentences=200)
sweep t5-de +experiment=alpha "${news[@]}" ref=$ntrex/newstest2019-ref.deu.txt langs=en-de
sweep t5-fr +experiment=alpha "${news[@]}" ref=$ntrex/newstest2019-ref.fra.txt langs=en-fr

captions=results/inputs/multi30k/test_2016_flickr
sweep flan-de +experiment=alpha model=google/flan-t5-small src=$captions.en ref=$captions.de
for model in weak stronger lstm; do
  small=(model=results/inputs/models/$model.pt src=$captions.en ref=$captions.de 'metrics=[bleu]')
  grid=(+experiment=alpha "${small[@]}")
  [[ $model != weak ]] || grid+=(alpha=0,0.3,0.6,1,1.5,2,2.5,3,4,6)  # past its peak
  sweep $model "${grid[@]}"
  sweep $model-penalties "${grid[@]}" penalty=power,reward finished=stay,retire
  sweep $model-widths "${grid[@]}" beam_size=2,10,50 finished=stay
  sweep $model-torchlingo "${small[@]}" preset=torchlingo beam_size=1,2,3,5,10,20,50 \
    alpha=0,0.3,0.6,1,1.5 'baseline=beam_size=5 alpha=0.6'
done
