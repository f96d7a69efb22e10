#include "formats/trace_reader.h"

#include <algorithm>
#include <cstring>
#include <format>
#include <list>

#include "base/error.h"
#include "formats/fields.h"
#include "formats/trace_blobs.h"
#include "formats/trace_calls.h"

namespace opdiff {
namespace {

using nlohmann::json;
using trace::Kind;
using Bytes = std::span<const std::byte>;

bool has_header_sum(Bytes bytes) {
  trace::FileHeader header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  trace::magic.copy(header.magic.data(), header.magic.size());
  return header.sum == trace::header_checksum(header, 0);
}

bool starts_with_magic(Bytes bytes) {
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                               std::min(bytes.size(), trace::magic.size()));
  return trace::magic.starts_with(start);
}

class TraceReader final : public OpStream {
 public:
  TraceReader(Mapping file, std::string name)
      : mapping_(std::move(file)), file_(mapping_.bytes()), name_(std::move(name)) {
    if (!looks_like_trace(file_)) throw Error(name_ + ": is not a trace");
    if (file_.size() < sizeof(trace::FileHeader)) return;
    if (!starts_with_magic(file_) || !has_header_sum(file_)) throw damage("its header's checksum is wrong");
    trace::FileHeader header{};
    std::memcpy(&header, file_.data(), sizeof header);
    if (header.version != trace::version) {
      throw Error(std::format("{}: is a trace of format {}, which needs a newer opdiff", name_, header.version));
    }
    next_ = sizeof header;
    decoding([&] {
      if (const auto start = next_fields()) info_ = start->second.get<RunInfo>();
    });
  }

  const RunInfo& info() const override { return info_; }
  const std::optional<Op>& running() const override { return running_; }

  std::vector<Mapping> files() const override { return {mapping_}; }

  Event next() override {
    patched_.clear();
    details_.clear();
    Event event;
    decoding([&] { event = decode_next(); });
    return event;
  }

 private:
  Error damage(const std::string& what) const {
    return Error{std::format("{}: is damaged at byte {}: {}", name_, at_, what)};
  }

  template <typename Step>
  void decoding(Step step) {
    try {
      step();
    } catch (const json::exception& error) {
      throw damage(error.what());
    } catch (const std::logic_error& error) {
      throw damage(error.what());
    }
  }

  // Checks records up to the next one that is not tensor bytes or a detail. Empty if the file ends first.
  std::optional<std::pair<Kind, json>> next_fields() {
    for (;;) {
      at_ = next_;
      trace::Header header{};
      if (file_.size() - at_ < sizeof header) return std::nullopt;
      std::memcpy(&header, &file_[at_], sizeof header);
      if (header.header_sum != trace::header_checksum(header, at_))
        throw damage("a record's header has a wrong checksum");
      const Bytes rest = file_.subspan(at_ + sizeof header);
      if (header.size > rest.size()) return std::nullopt;
      const auto stored = static_cast<size_t>(trace::padded(static_cast<int64_t>(header.size)));
      if (stored > rest.size()) return std::nullopt;
      const Bytes payload = rest.first(header.size);
      const bool is_padded = std::ranges::all_of(rest.subspan(header.size, stored - header.size),
                                                 [](std::byte b) { return b == std::byte{}; });
      if (header.payload_sum != trace::checksum(payload) || !is_padded) throw damage("a record has a wrong checksum");
      next_ = at_ + sizeof header + stored;
      if (header.kind == Kind::blob || header.kind == Kind::patch) continue;
      if (header.size > trace::largest_fields) throw damage("a record's fields are larger than 16 KiB");
      if (header.kind != Kind::detail) return std::pair{header.kind, json::from_cbor(payload)};
      details_.push_back(json::from_cbor(payload));
    }
  }

  Event decode_next() {
    const auto record = next_fields();
    if (!record)
      return Finished{
          std::format("{} is incomplete: it ends after {} bytes, without its last record", name_, file_.size())};
    const auto& [kind, fields] = *record;
    if ((kind == Kind::end || kind == Kind::stop) && next_ != file_.size())
      throw damage("more bytes follow its last record");
    switch (kind) {
      case Kind::graph:
        return GraphBegins{step_ = fields.at("step").get<int>()};
      case Kind::op:
        return decode_ran(fields);
      case Kind::stop:
        if (fields.contains("running")) running_ = decode_op(fields.at("running"));
        throw Stopped(fields.at("cause") == "hang" ? Stopped::Cause::hang : Stopped::Cause::crash,
                      fields.at("message"));
      case Kind::end: {
        const std::string reason = fields.at("incomplete");
        return Finished{reason.empty() ? "" : name_ + " is incomplete: " + reason};
      }
      default:
        throw damage("a record is of no known kind");
    }
  }

  OpRan decode_ran(const json& fields) {
    OpRan ran{.op = decode_op(fields), .unreadable = fields.value("unreadable", "")};
    if (fields.contains("stray")) ran.stray = fields.at("stray").get<Stray>();
    Home unused;
    ran.on_cpu = decode_tensor(fields.value("on_cpu", json()), unused);
    const auto lacks_data = [](const Tensor& tensor) { return tensor && tensor.data == nullptr && tensor.size() > 0; };
    const bool lacks_values = ran.op.call ? trace::lacks_values(*ran.op.call)
                                          : lacks_data(ran.op.output) || std::ranges::any_of(ran.op.inputs, lacks_data);
    if (ran.unreadable.empty() && lacks_values) {
      ran.unreadable = "the trace lacks some of its values";
    }
    if (ran.on_cpu && (lacks_data(ran.on_cpu) || ran.on_cpu.shape != ran.op.output.shape)) ran.on_cpu = {};
    return ran;
  }

  // Its values outlive the event.
  Op decode_call(const json& fields) {
    const auto load = [&](Value& value, uint64_t offset) {
      std::vector<std::byte> patched;
      const Bytes bytes = trace::read_blob(file_.first(at_), offset, patched);
      if (bytes.size() != value.bytes().size()) throw damage("a tensor's bytes do not match its shape");
      value = patched.empty() ? Value{value.type, value.shape, bytes.data(), std::make_shared<const Mapping>(mapping_)}
                              : Value::copy_of(*value.type, value.shape, bytes.data());
    };
    Op op = onnx::op_of(trace::decode_call(fields, details_, load), fields.at("backend"));
    op.step = step_;
    return op;
  }

  Op decode_op(const json& fields) {
    if (fields.contains("onnx")) return decode_call(fields);
    Op op{fields.at("op"), fields.value("variant", ""), fields.at("name"), fields.at("backend"),
          step_,           fields.at("params")};
    op.group = fields.value("group", "");
    op.source = fields.value("source", "");
    for (size_t i = 0; const json& input : fields.at("inputs")) {
      op.inputs.at(i) = decode_tensor(input, op.input_homes.at(i));
      ++i;
    }
    op.output = decode_tensor(fields.at("output"), op.output_home);
    if (!op.output) throw damage("an op has no output");
    op.built_at = fields.value("built_at", 0);
    for (const json& view : fields.value("views", json::array())) {
      op.views.push_back(
          {view.at("op"), decode_part(view.at("result")), decode_part(view.at("source")), view.value("built_at", 0)});
    }
    for (const json& read : fields.value("later_reads", json::array())) op.later_reads.push_back(decode_part(read));
    return op;
  }

  Part decode_part(const json& fields) {
    Part part;
    part.layout = decode_tensor(fields, part.home);
    if (!part.layout) throw damage("a view has no layout");
    part.layout.data = nullptr;
    return part;
  }

  Tensor decode_tensor(const json& fields, Home& home) {
    if (fields.is_null()) return {};
    const std::string type = fields.at("type");
    Tensor tensor{find_type(type), fields.at("shape"), fields.at("strides")};
    if (!tensor) throw Error(std::format("{}: holds the type {}, which this build's ggml does not have", name_, type));
    home = fields.at("home").get<Home>();
    if (!tensor.is_well_formed() || home.address < 0 || home.address > largest_address)
      throw damage("a tensor's layout is impossible");
    if (!fields.contains("bytes")) return tensor;
    const Bytes bytes = trace::read_blob(file_.first(at_), fields.at("bytes").get<uint64_t>(), patched_.emplace_back());
    if (std::ssize(bytes) != tensor.byte_span()) throw damage("a tensor's bytes do not match its shape");
    tensor.data = bytes.data();
    return tensor;
  }

  static constexpr int64_t largest_address = int64_t{1} << 60;

  Mapping mapping_;
  Bytes file_;
  std::string name_;
  RunInfo info_;
  uint64_t at_ = 0;  // The offset of the current record.
  uint64_t next_ = 0;
  int step_ = 0;
  std::list<std::vector<std::byte>> patched_;
  std::vector<json> details_;
  std::optional<Op> running_;
};

}  // namespace

bool looks_like_trace(Bytes bytes) {
  return !bytes.empty() &&
         (starts_with_magic(bytes) || (bytes.size() >= sizeof(trace::FileHeader) && has_header_sum(bytes)));
}

std::unique_ptr<OpStream> read_trace(Mapping file, std::string name) {
  return std::make_unique<TraceReader>(std::move(file), std::move(name));
}

}  // namespace opdiff
