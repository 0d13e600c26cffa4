# @package _global_
# Does a wider beam help, and what does it do to length?
hydra:
  sweeper:
    params:
      beam_size: 1,2,3,5,10
