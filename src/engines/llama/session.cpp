#include "engines/llama/session.h"

#include <format>
#include <random>

#include "base/error.h"
#include "base/parallel.h"
#include "engines/ggml/node.h"
#include "engines/host/devices.h"
#include "formats/ggml_log.h"

namespace opdiff {
namespace {

// Past 32, where backends switch to their batch kernels, and not a multiple of any tile.
constexpr int default_random_tokens = 41;

llama_flash_attn_type flash_attention_type(std::string_view choice) {
  if (choice == "auto") return LLAMA_FLASH_ATTN_TYPE_AUTO;
  return choice == "on" ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
}

}  // namespace

Session::Session(const LlamaJob& job, Channel& channel) : job_(job) {
  for (const std::string& path : model_files(job_.model)) files_.emplace_back(path);
  device_ = device_named(job_.device);
  load_model(channel);
  make_tokens();
  make_context();
}

void Session::load_model(Channel& channel) {
  // llama.cpp adds the CPU and its accelerators itself.
  std::array<ggml_backend_dev_t, 2> devices{device_kind(device_) == "gpu" ? device_ : nullptr, nullptr};
  llama_model_params params = llama_model_default_params();
  params.devices = devices.data();
  if (job_.gpu_layers >= 0) params.n_gpu_layers = job_.gpu_layers;
  params.progress_callback_user_data = &channel;
  params.progress_callback = [](float, void* to) {
    static_cast<Channel*>(to)->send(records::Alive{});
    return true;
  };
  take_ggml_error();
  model_.reset(llama_model_load_from_file(files_.front().path.c_str(), params));
  if (!model_)
    throw Error(std::format("{}: llama.cpp cannot load it on {}: {}", job_.model, job_.device, take_ggml_error()));
}

void Session::make_tokens() {
  const llama_vocab* vocabulary = llama_model_get_vocab(model_.get());
  const bool has_tokenizer = llama_vocab_type(vocabulary) != LLAMA_VOCAB_TYPE_NONE;
  if (job_.random_tokens > 0 || (job_.is_default_prompt && !has_tokenizer)) {
    const int32_t size = llama_vocab_n_tokens(vocabulary);
    if (size <= 0) throw Error(job_.model + ": has no vocabulary, so it takes no tokens");
    tokens_.resize(job_.random_tokens > 0 ? job_.random_tokens : default_random_tokens);
    std::mt19937 random(job_.seed);
    for (llama_token& token : tokens_) token = static_cast<llama_token>(random() % size);
    return;
  }
  if (!has_tokenizer) throw Error(job_.model + ": has no tokenizer; use --tokens N instead of a prompt");
  const auto tokenize = [&] {
    return llama_tokenize(vocabulary, job_.prompt.data(), std::ssize(job_.prompt), tokens_.data(), std::ssize(tokens_),
                          true, true);
  };
  tokens_.resize(-tokenize());
  if (tokenize() <= 0) throw Error(job_.model + ": its tokenizer makes no tokens of the prompt");
}

void Session::make_context() {
  const int64_t prompt = std::ssize(tokens_);
  llama_context_params params = llama_context_default_params();
  params.n_ctx = prompt + job_.decode_steps + 1;
  if (job_.batch > 0) params.n_batch = job_.batch;
  if (job_.micro_batch > 0) params.n_ubatch = job_.micro_batch;
  params.n_threads = params.n_threads_batch = job_.threads > 0 ? job_.threads : worker_count();
  params.flash_attn_type = flash_attention_type(job_.flash_attention);
  params.type_k = ggml_type_named(job_.key_cache_type);
  params.type_v = ggml_type_named(job_.value_cache_type);
  const auto create = [&] {
    take_ggml_error();
    context_.reset();
    context_.reset(llama_init_from_model(model_.get(), params));
    if (!context_) {
      throw Error(std::format("{}: llama.cpp cannot run it on {} with these options: {}", job_.model, job_.device,
                              take_ggml_error()));
    }
  };
  create();

  predicts_tokens_ = llama_get_memory(context_.get()) != nullptr;
  if (!predicts_tokens_) job_.decode_steps = 0;
  if (!predicts_tokens_ || llama_model_has_encoder(model_.get())) {  // An encoder takes its whole input at once.
    params.embeddings = !predicts_tokens_;
    params.n_batch = params.n_ubatch = prompt;
    create();
  }
  // Past a table of learned positions, an innocent op would crash.
  const int64_t trained = llama_model_n_ctx_train(model_.get());
  const bool may_have_table = !predicts_tokens_ || files_.front().tensors.contains("position_embd.weight");
  if (may_have_table && prompt + job_.decode_steps > trained) {
    throw Error(std::format("{}: takes at most {} tokens, and the prompt and decode steps make {}", job_.model, trained,
                            prompt + job_.decode_steps));
  }
}

records::Loaded Session::description() const {
  records::Loaded loaded{
      {},
      {job_.model, describe_device(device_), library_version(), static_cast<int>(tokens_.size()), job_.decode_steps}};
  for (const GgufFile& file : files_) loaded.files.push_back(file.path);
  return loaded;
}

std::span<const float> Session::run_prompt() {
  if (predicts_tokens_ && !llama_model_has_encoder(model_.get())) return run(tokens_);
  if (llama_encode(context_.get(), llama_batch_get_one(tokens_.data(), std::ssize(tokens_))) != 0) {
    throw Error(job_.model + ": llama.cpp failed to run it: " + take_ggml_error());
  }
  if (!predicts_tokens_) return {};
  const llama_token start = llama_model_decoder_start_token(model_.get());
  return decode(start != LLAMA_TOKEN_NULL ? start : llama_vocab_bos(llama_model_get_vocab(model_.get())));
}

std::span<const float> Session::decode(llama_token token) { return run(std::span(&token, 1)); }

std::span<const float> Session::run(std::span<llama_token> tokens) {
  while (!tokens.empty()) {
    const size_t count = std::min<size_t>(tokens.size(), llama_n_batch(context_.get()));
    if (llama_decode(context_.get(), llama_batch_get_one(tokens.data(), static_cast<int32_t>(count))) != 0) {
      throw Error(job_.model + ": llama.cpp failed to run it: " + take_ggml_error());
    }
    tokens = tokens.subspan(count);
  }
  const float* logits = llama_get_logits_ith(context_.get(), -1);
  if (logits == nullptr) throw Error(job_.model + ": llama.cpp gave no logits: " + take_ggml_error());
  return {logits, static_cast<size_t>(llama_vocab_n_tokens(llama_model_get_vocab(model_.get())))};
}

}  // namespace opdiff
