"""The hot operations. `cpu` and `gpu` have their forms, and `devices` chooses."""
