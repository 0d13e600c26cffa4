# @package _global_
# Is the usual length penalty too weak, or blunted by where it is applied?
baseline: alpha=0.6 normalize=final finished=stay
hydra:
  sweeper:
    params:
      alpha: 0,0.3,0.6,1,1.5,2,2.5
      normalize: final,pruning
      finished: stay,retire,shrink,refill,collect
