"""The targets c, cuda and opencl: a static library with one header, and an example that uses it.

`static/` is the C that launches kernels, and knows nothing of any hash. `library` fills it in for a subject,
and `cpu` and `gpu` supply the kernels.
"""
