name: opdiff
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Backends under test
  - llama.cpp=9222=cpu*
  - mesa-lavapipe=26.2.3
  - libvulkan-loader=1.4.341.0
  - libvulkan-headers=1.4.341.0
  - onnxruntime-cpp=1.24.2=*cpu
  # Libraries
  - libonnx=1.22.0
  - libprotobuf=7.35.1
  - libzip=1.12.1
  - fast_float=8.1.0
  - libhwy=1.4.0
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - reproc-cpp=14.2.8.post0
  - xxhash=0.8.3
  # Build and test
  - cxx-compiler=2.0.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - clang-tools=22.1.0
  - clang-22=22.1.0
  - gtest=1.18.0
  - python=3.12
  - numpy=2.5.4
  - gguf=0.17.1
  - safetensors=0.8.0
  - huggingface_hub=1.32.0
  - pytest=9.1.1
  - ruff=0.16.9
  - mypy=1.20.0
  - pip=26.2.1
  - pip:
      # conda-forge has no build for this Python. The wheel carries ONNX's node tests.
      - onnx==1.22.0
      - ml_dtypes==0.7.0
      - protobuf==7.37.1
