#include "compile/schedule.hpp"

#include <ranges>
#include "compile/instructions.hpp"

namespace harmonium::detail {
namespace {

/// A phase, and a stage within it. Views take the odd stages, since they follow their operands at no cost.
using Time = std::pair<Phase, int64_t>;
using Shape = std::tuple<bool, int64_t, int64_t>;

Shape shape_key(const Node* node) { return {node->has_rows(), node->height, node->width}; }

/// The node whose shape a fused node's region has.
const Node* domain_of(const Node* node) { return role_of(node) == OpRole::sum ? node->operands[0] : node; }

class Scheduler {
 public:
  Scheduler(const std::vector<const Node*>& results, const Nodes& given)
      : given_(given),
        results_(results.begin(), results.end()),
        stored_(results_),
        nodes_(nodes_under({results.begin(), results.end()},
                           [&](const Node* node) { return !given.contains(node); })) {
    for (const auto* node : std::views::reverse(nodes_)) find_earliest_time(node);
    for (const auto* node : nodes_) place(node);
  }

  std::vector<ScheduledStep> steps(const Tracked& tracked) {
    std::vector<ScheduledStep> steps;
    for (auto& [key, nodes] : groups_) {
      auto& step = steps.emplace_back(step_of(std::get<Time>(key), nodes), std::get<Time>(key).first).step;
      if (const auto found = tracked.find(step.results.front()); found != tracked.end())
        step.tracked = found->second;
    }
    // What lasts from one phase into another is kept, since the rows may come in several chunks.
    Nodes kept = results_;
    for (auto& [step, phase, released] : std::views::reverse(steps)) {
      for (const auto* input : step.inputs) {
        if (kept.insert(input).second && !is_given(input) && times_.at(input).first == phase)
          released.push_back(input);
      }
    }
    return steps;
  }

 private:
  bool is_given(const Node* node) const { return given_.contains(node) || role_of(node) == OpRole::leaf; }
  bool is_fused(const Node* node) const {
    return !is_given(node) && (role_of(node) == OpRole::pointwise || role_of(node) == OpRole::sum);
  }

  /// Whether `operand` can be computed inside `user`'s region.
  bool joins(const Node* operand, const Node* user) const {
    return is_fused(user) && is_fused(operand) && role_of(operand) == OpRole::pointwise &&
           shape_key(operand) == shape_key(domain_of(user));
  }

  void find_earliest_time(const Node* node) {
    auto& [phase, stage] = times_[node] = {node->has_rows() ? Phase::on_rows : Phase::before_rows, 1};
    if (is_given(node)) return;
    for (const auto* operand : node->operands) {
      const bool summed = !operand->has_rows() && times_.at(operand).first != Phase::before_rows;
      phase = std::max(phase, summed ? Phase::after_rows : times_.at(operand).first);
    }
    auto& size = sizes_[node] = is_costly(*node) ? most_repeated + 1 : 1;
    const bool view = is_view(role_of(node));
    stage = view ? 1 : 2;
    for (const auto* operand : node->operands) {
      const auto [its_phase, its_stage] = times_.at(operand);
      const bool inside = joins(operand, node);
      if (its_phase == phase) stage = std::max(stage, inside ? its_stage : (its_stage | 1) + (view ? 0 : 1));
      if (inside) size = std::min(size + sizes_.at(operand), most_repeated + 1);
      if (!inside) stored_.insert(operand);
    }
  }

  /// Users are placed first, so the regions that need the node are known.
  void place(const Node* node) {
    if (is_given(node)) return;
    auto& times = needed_at_[node];
    if (stored_.contains(node)) {
      times = {times_.at(node)};
    } else if (times.size() > 1 && sizes_.at(node) > most_repeated) {
      // The first region stores it, unless that runs once for each chunk of rows or only after them.
      times = {times.begin()->first == times.rbegin()->first ? *times.begin() : times_.at(node)};
      times_[node] = *times.begin();
      stored_.insert(node);
    }
    // The pull-backs of one node are one step.
    const auto own = is_fused(node)                       ? 0
                     : role_of(node) == OpRole::pull_back ? node->operands[0]->id + 1
                                                          : node->id + 1;
    for (const auto& time : times)
      groups_[{time, own, own == 0 ? shape_key(domain_of(node)) : Shape()}].insert(node);
    for (const auto* operand : node->operands) {
      if (joins(operand, node)) needed_at_[operand].insert(times.begin(), times.end());
    }
  }

  Step step_of(const Time& time, const Nodes& nodes) const {
    const auto* first = *nodes.rbegin();
    Step step{is_fused(first) ? OpRole::pointwise : role_of(first),
              {nodes.rbegin(), nodes.rend()},
              {},
              {},
              domain_of(first)};
    for (const auto* node : step.nodes) {
      if (stored_.contains(node) && times_.at(node) == time) step.results.push_back(node);
      for (const auto* operand : node->operands) {
        if (!nodes.contains(operand) && std::ranges::count(step.inputs, operand) == 0)
          step.inputs.push_back(operand);
      }
    }
    if (step.role == OpRole::pointwise) write_instructions(step);
    return step;
  }

  static constexpr int most_repeated = 3;  // instructions

  const Nodes& given_;
  Nodes results_;
  Nodes stored_;
  Nodes nodes_;
  std::map<const Node*, Time> times_;
  std::map<const Node*, int> sizes_;  // Of the pointwise expression under each node.
  std::map<const Node*, std::set<Time>> needed_at_;
  std::map<std::tuple<Time, size_t, Shape>, Nodes> groups_;
};

}  // namespace

bool is_costly(const Node& node) {
  using enum kernels::Opcode;
  const auto instruction = node.op->instruction();
  return !instruction || (instruction->code == power ? instruction->c != 2 && instruction->c != -1
                                                     : instruction->code >= exp && instruction->code < sign);
}

std::vector<ScheduledStep> schedule(const std::vector<const Node*>& results, const Nodes& given,
                                    const Tracked& tracked) {
  return Scheduler(results, given).steps(tracked);
}

}  // namespace harmonium::detail
