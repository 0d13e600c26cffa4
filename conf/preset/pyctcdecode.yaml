# @package _global_
# The rules are in decoding/presets.py, which the library shares.
preset: pyctcdecode
