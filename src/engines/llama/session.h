#pragma once

#include <llama-cpp.h>

#include <span>

#include "engines/channel.h"
#include "formats/gguf_file.h"

namespace opdiff {

// A model in llama.cpp, with its prompt and a context that just fits the job.
class Session {
 public:
  // Throws Error for whatever is wrong with the job. Tells `channel` that loading is going on.
  Session(const LlamaJob& job, Channel& channel);

  const std::vector<GgufFile>& files() const { return files_; }
  records::Loaded description() const;

  // These return the next token's logits, or none for an embedding model. They throw Error if llama.cpp fails.
  std::span<const float> run_prompt();
  std::span<const float> decode(llama_token token);

 private:
  void load_model(Channel& channel);
  void make_tokens();
  void make_context();
  std::span<const float> run(std::span<llama_token> tokens);

  LlamaJob job_;
  std::vector<GgufFile> files_;
  ggml_backend_dev_t device_ = nullptr;
  llama_model_ptr model_;
  llama_context_ptr context_;
  std::vector<llama_token> tokens_;
  bool predicts_tokens_ = true;
};

}  // namespace opdiff
