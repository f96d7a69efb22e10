channels:
  - conda-forge
  - nodefaults
dependencies:
  - whisper.cpp=1.8.3
