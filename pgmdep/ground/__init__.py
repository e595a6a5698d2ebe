"""The ground form: what the compiler emits and the kernels read."""
