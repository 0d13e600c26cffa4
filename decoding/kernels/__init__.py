"""The hot operations. These are the CPU's forms, `gpu` has the others, and `devices` chooses."""
