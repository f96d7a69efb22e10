#include "formats/moshi/links.h"

#include <format>
#include <set>

namespace opdiff::moshi {
namespace {

constexpr size_t longest_path = 1024;

// The records that `owner` lists in `list` must name it in `back`. Adds them to `listed`.
template <typename Record>
void check_listed(const std::string& owner, const std::vector<std::string>& list, std::string_view noun,
                  const std::map<std::string, Record>& records, std::string Record::* back,
                  std::set<std::string>& listed) {
  for (const std::string& id : list) {
    const auto found = records.find(id);
    if (found == records.end())
      throw Invalid(std::format("group {} lists {} {}, which does not exist", owner, noun, id));
    if (found->second.*back != owner) {
      throw Invalid(std::format("group {} lists {} {}, which names group {}", owner, noun, id, found->second.*back));
    }
    listed.insert(id);
  }
}

}  // namespace

std::vector<std::string> execution_order(const Description& description) {
  struct Visit {
    std::string id;
    size_t next_source = 0;
  };
  std::vector<std::string> order;
  std::map<std::string, bool> is_done;
  std::vector<Visit> path;
  const auto enter = [&](const std::string& id) {
    if (!description.tensors.contains(id)) {
      throw Invalid(path.empty() ? std::format("the root {} does not exist", id)
                                 : std::format("the source {} of tensor {} does not exist", id, path.back().id));
    }
    const auto [state, is_new] = is_done.try_emplace(id, false);
    if (is_new) return path.push_back({id});
    if (!state->second) throw Invalid(std::format("tensor {} is part of a cycle", id));
  };
  for (const std::string& root : description.roots) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      const std::vector<std::string>& sources = description.tensors.at(visit.id).sources;
      if (visit.next_source < sources.size()) {
        enter(sources[visit.next_source++]);
      } else {
        is_done[order.emplace_back(visit.id)] = true;
        path.pop_back();
      }
    }
  }
  for (const auto& [id, tensor] : description.tensors) {
    if (!is_done.contains(id)) throw Invalid(std::format("no root leads to tensor {}", id));
  }
  return order;
}

void check_groups(const Description& description) {
  const auto& groups = description.groups;
  std::set<std::string> members;
  std::set<std::string> children;
  for (const auto& [id, group] : groups) {
    if (id == no_group) throw Invalid("a group has the id 0, which means no group");
    check_listed(id, group.tensors, "tensor", description.tensors, &TensorRecord::group, members);
    check_listed(id, group.children, "group", groups, &GroupRecord::parent, children);
  }
  const auto check_named = [&](std::string_view noun, const std::string& id, const std::string& group, bool is_listed) {
    if (group == no_group || is_listed) return;
    throw Invalid(std::format("{} {} names group {}, which does not {}", noun, id, group,
                              groups.contains(group) ? "list it" : "exist"));
  };
  for (const auto& [id, tensor] : description.tensors) check_named("tensor", id, tensor.group, members.contains(id));
  for (const auto& [id, group] : groups) check_named("group", id, group.parent, children.contains(id));

  std::set<std::string_view> rooted{no_group};
  for (const auto& [id, group] : groups) {
    std::set<std::string_view> chain;
    for (const std::string* at = &id; !rooted.contains(*at); at = &groups.at(*at).parent) {
      if (!chain.insert(*at).second) throw Invalid(std::format("group {} is part of a cycle", *at));
    }
    rooted.merge(chain);
  }
}

std::string group_path(const Description& description, const std::string& id) {
  std::string path;
  for (const std::string* at = &id; *at != no_group; at = &description.groups.at(*at).parent) {
    if (path.size() > longest_path) return ".../" + path;
    if (at != &id) path.insert(0, "/");
    path.insert(0, description.groups.at(*at).name);
  }
  return path;
}

}  // namespace opdiff::moshi
