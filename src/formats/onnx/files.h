// ONNX's protobuf files. Every function throws Error, naming the file and the cause.
#pragma once

#include "graph/onnx/model.h"

namespace opdiff::onnx {

// Tensors are mapped, not copied. External data must lie in the model's folder or below it.
Model read_model(const std::string& path);

// Throws beyond protobuf's limit of 2 GB.
std::string serialise(const Model& model);

// A model beyond that limit keeps its initialisers in PATH.data.
void write_model(const Model& model, const std::string& path);

// A TensorProto, or a SequenceProto or OptionalProto if `declared` says so. `name` gets the name in the file.
Value read_value(const std::string& path, const Declared& declared = {}, std::string* name = nullptr);

// As the kind of proto that `read_value` expects.
std::string serialise(const Value& value, const std::string& name);

}  // namespace opdiff::onnx
