#include "engines/ggml/built_order.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace opdiff {
namespace {

// Of the graph that this thread allocated last. Never destroyed, since programs compute during exit.
struct Note {
  std::vector<ggml_tensor*> before, after;
};

Note& last_note() {
  thread_local Note& note = *new Note;
  return note;
}

}  // namespace

bool allocate_noting_order(ggml_cgraph* graph, const std::function<bool()>& allocate) {
  last_note().before.assign_range(nodes_of(graph));
  const bool is_allocated = allocate();
  last_note().after.assign_range(nodes_of(graph));
  return is_allocated;
}

std::unordered_map<const ggml_tensor*, int64_t> built_order(Nodes nodes) {
  // A later graph may be built in the same memory, so a note serves once.
  const Note note = std::exchange(last_note(), {});
  std::unordered_map<const ggml_tensor*, int64_t> places;
  for (const ggml_tensor* node : std::ranges::equal(nodes, note.after) ? Nodes(note.before) : nodes) {
    places.emplace(node, std::ssize(places) + 1);
  }
  return places;
}

}  // namespace opdiff
