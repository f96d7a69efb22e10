channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=7880=cpu*
