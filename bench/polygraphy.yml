channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip=26.2.1
  - pip:
      - polygraphy==0.53.6
      - onnxruntime==1.24.2
      - onnx==1.22.0
