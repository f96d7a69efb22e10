channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip=26.2.1
  - pip:
      # Microsoft's own build, which has a second provider.
      - onnxruntime==1.20.1
