#include "formats/trace_writer.h"

#include <fcntl.h>

#include <ranges>

#include "base/error.h"
#include "base/output_file.h"
#include "formats/fields.h"
#include "formats/trace_blobs.h"
#include "formats/trace_calls.h"

namespace opdiff {

using nlohmann::json;
using trace::Kind;

struct TraceWriter::Encoder {
  TraceWriter& writer;

  json tensor(const Tensor& value, const Home& home) {
    if (!value) return nullptr;
    json fields{{"type", value.type->name}, {"shape", value.shape}, {"strides", value.strides}, {"home", home}};
    if (value.data != nullptr)
      fields["bytes"] = writer.store({value.data, static_cast<size_t>(value.byte_span())}, home);
    return fields;
  }

  json part(const Part& value) { return tensor(value.layout, value.home); }

  json call(const Op& value) {
    std::vector<json> details;
    json fields = trace::encode_call(
        *value.call, [&](std::span<const std::byte> bytes) { return writer.store(bytes, {}); }, details);
    for (const json& detail : details) append(Kind::detail, detail);
    fields["backend"] = value.backend;
    return fields;
  }

  json op(const Op& value) {
    if (value.call) return call(value);
    json inputs = json::array();
    for (size_t i = 0; i < value.inputs.size(); ++i) {
      if (value.inputs[i]) inputs[i] = tensor(value.inputs[i], value.input_homes[i]);
    }
    json fields{{"op", value.op},         {"name", value.name}, {"backend", value.backend},
                {"params", value.params}, {"inputs", inputs},   {"output", tensor(value.output, value.output_home)}};
    for (const auto& [key, text] :
         {std::pair{"variant", &value.variant}, {"group", &value.group}, {"source", &value.source}}) {
      if (!text->empty()) fields[key] = *text;
    }
    if (value.built_at > 0) fields["built_at"] = value.built_at;
    // No backend fuses across more than this, and the record must stay within its limit.
    constexpr int most_parts = 20;
    for (const View& view : value.views | std::views::take(most_parts)) {
      fields["views"].push_back(
          {{"op", view.op}, {"result", part(view.result)}, {"source", part(view.source)}, {"built_at", view.built_at}});
    }
    for (const Part& read : value.later_reads | std::views::take(most_parts))
      fields["later_reads"].push_back(part(read));
    return fields;
  }

  // A command line or a backend's last words can be longer than a record.
  static void shorten_texts(json& fields) {
    constexpr size_t longest = 1024;
    if (auto* text = fields.get_ptr<std::string*>(); text != nullptr && text->size() > longest)
      text->replace(longest / 2, text->size() - longest, " ... ");
    if (fields.is_object()) std::ranges::for_each(fields, shorten_texts);
  }

  void append(Kind kind, json fields) {
    if (kind != Kind::detail) shorten_texts(fields);  // A detail is part of what a node computes.
    const std::vector<uint8_t> bytes = json::to_cbor(fields);
    if (kind == Kind::detail && bytes.size() > trace::largest_fields)
      throw Error(writer.name_ + ": cannot hold a name or a text attribute of 16 KiB");
    writer.append(kind, std::as_bytes(std::span(bytes)));
  }
};

TraceWriter::TraceWriter(Descriptor file, std::string name, const RunInfo& info)
    : file_(std::move(file)), name_(std::move(name)) {
  trace::FileHeader header{.version = trace::version};
  trace::magic.copy(header.magic.data(), header.magic.size());
  header.sum = trace::header_checksum(header, 0);
  if (!write_all(file_, std::as_bytes(std::span(&header, 1)))) throw system_error(name_);
  size_ = sizeof header;
  json fields = info;
  fields["device"].erase("setup");  // It is of this machine, and may be private.
  Encoder{*this}.append(Kind::start, std::move(fields));
}

void TraceWriter::begin_graph(int step) { Encoder{*this}.append(Kind::graph, {{"step", step}}); }

void TraceWriter::write_op(const OpRan& ran) {
  Encoder encoder{*this};
  json fields = encoder.op(ran.op);
  if (!ran.unreadable.empty()) fields["unreadable"] = ran.unreadable;
  if (ran.on_cpu) fields["on_cpu"] = encoder.tensor(ran.on_cpu, {});
  if (ran.stray) fields["stray"] = *ran.stray;
  encoder.append(Kind::op, std::move(fields));
}

void TraceWriter::write_stop(const Stopped& stop, const std::optional<Op>& running) {
  if (stop.cause == Stopped::Cause::killed) return finish(stop.what());
  Encoder encoder{*this};
  json fields{{"cause", stop.cause == Stopped::Cause::hang ? "hang" : "crash"}, {"message", stop.what()}};
  if (running) {
    Op op = *running;
    op.output.data = nullptr;
    fields["running"] = encoder.op(op);
  }
  encoder.append(Kind::stop, std::move(fields));
}

void TraceWriter::finish(const std::string& incomplete) {
  Encoder{*this}.append(Kind::end, {{"incomplete", incomplete}});
}

uint64_t TraceWriter::append(Kind kind, std::span<const std::byte> payload) {
  trace::Header header{kind, payload.size(), trace::checksum(payload)};
  header.header_sum = trace::header_checksum(header, size_);
  constexpr std::array<std::byte, trace::alignment> zeros{};
  const int64_t stored = trace::padded(std::ssize(payload));
  const bool is_written = write_all(file_, std::as_bytes(std::span(&header, 1))) && write_all(file_, payload) &&
                          write_all(file_, std::span(zeros).first(stored - payload.size()));
  if (!is_written) throw system_error(name_);
  return std::exchange(size_, size_ + std::ssize(zeros) + stored);
}

uint64_t TraceWriter::store(std::span<const std::byte> bytes, const Home& home) {
  constexpr int64_t smallest_worth_patching = 1024;
  const int64_t size = std::ssize(bytes);
  const bool may_patch = home.is_leaf && size >= smallest_worth_patching;
  Version* last = may_patch ? &last_at_[{home.buffer, home.address, size}] : nullptr;
  const trace::ContentHash hash = trace::content_hash(bytes);
  auto known = stored_.find(hash);
  if (known == stored_.end()) {
    // Patches add up to at most one more copy, which bounds the time to read any version.
    std::optional<std::vector<std::byte>> patch;
    if (last != nullptr && last->offset != 0) {
      const Mapping written = Mapping::shared(file_.get());
      const int64_t limit = std::min(size / 2, size - last->patch_bytes);
      patch = trace::make_patch(last->offset, trace::read_blob(written.bytes(), last->offset, scratch_), bytes, limit);
    }
    const Version version =
        patch ? Version{append(Kind::patch, *patch), last->patch_bytes + trace::alignment + std::ssize(*patch)}
              : Version{append(Kind::blob, bytes)};
    known = stored_.emplace(hash, version).first;
  }
  if (last != nullptr) *last = known->second;
  return known->second.offset;
}

std::string trace_of(std::span<const Op> ops, const RunInfo& info, const std::optional<Stopped>& stop) {
  const Descriptor file = memory_file("opdiff-trace");
  TraceWriter writer(Descriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)), "a trace in memory", info);
  writer.begin_graph(ops.front().step);
  for (const Op& op : ops.first(ops.size() - stop.has_value())) writer.write_op({op});
  if (stop) {
    writer.write_stop(*stop, ops.back());
  } else {
    writer.finish();
  }
  const Mapping mapping = Mapping::shared(file.get());
  return {reinterpret_cast<const char*>(mapping.bytes().data()), mapping.bytes().size()};
}

}  // namespace opdiff
