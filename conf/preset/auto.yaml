# @package _global_
# The model's own toolkit, unless penalty, finished, stop or normalize is given.
preset: auto
