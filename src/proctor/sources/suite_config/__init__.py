"""Suite configs: the JSON and YAML files of RCCL's test runner."""
