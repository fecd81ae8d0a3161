#include "compile/instructions.hpp"

namespace harmonium::detail {
namespace {

using kernels::Opcode;

/// An instruction whose operands are still nodes.
struct Assignment {
  const Node* result;
  kernels::Instruction instruction;
  std::vector<const Node*> operands;
};

/// An instruction costs its loads and its store, so a product that one sum or product reads joins that.
std::vector<Assignment> assignments_of(const Step& step) {
  std::map<const Node*, int> readers;
  for (const auto* node : step.results) ++readers[node];
  for (const auto* node : step.nodes) {
    for (const auto* operand : node->operands) ++readers[operand];
  }
  std::vector<Assignment> all;
  for (const auto* node : step.nodes) {
    auto instruction = node->op->instruction().value_or(kernels::Instruction{Opcode::sum});
    auto operands = node->operands;
    const bool squares = instruction.code == Opcode::power && instruction.c == 2;
    if (squares)
      std::tie(instruction.code, operands) = std::pair(Opcode::multiply, std::vector(2, operands[0]));
    const auto joined = instruction.code == Opcode::add                    ? Opcode::multiply_add
                        : instruction.code == Opcode::sum                  ? Opcode::dot
                        : instruction.code == Opcode::multiply && !squares ? Opcode::multiply_three
                                                                           : instruction.code;
    // In a + c·b, only b can be the product, unless c is 1.
    for (size_t k = instruction.code == Opcode::add && instruction.c != 1 ? 1 : 0;
         k < operands.size() && joined != instruction.code; ++k) {
      const auto product = std::ranges::find(all, operands[k], &Assignment::result);
      if (product == all.end() || product->instruction.code != Opcode::multiply || readers[operands[k]] > 1)
        continue;
      instruction.code = joined;
      operands.erase(operands.begin() + static_cast<int64_t>(k));
      operands.insert(operands.begin(), product->operands.begin(), product->operands.end());
      all.erase(product);
    }
    all.push_back({node, instruction, operands});
  }
  return all;
}

}  // namespace

void write_instructions(Step& step) {
  std::map<const Node*, int32_t> places;
  for (const auto* arrays : {&step.inputs, &step.results}) {
    for (const auto* node : *arrays) places[node] = step.registers++;
  }
  const auto arrays = step.registers;
  const auto assignments = assignments_of(step);
  std::map<const Node*, const Node*> last_reader;
  for (const auto& assignment : assignments) {
    for (const auto* operand : assignment.operands) last_reader[operand] = assignment.result;
  }
  std::set<int32_t> free;
  for (auto [node, instruction, operands] : assignments) {
    for (size_t k = 0; const auto* operand : operands) {
      const auto place = instruction.operands.at(k++) = places.at(operand);
      if (place >= arrays && last_reader[operand] == node) free.insert(place);
    }
    if (!places.contains(node))
      places[node] = free.empty() ? step.registers++ : free.extract(free.begin()).value();
    instruction.result = places[node];
    step.instructions.push_back(instruction);
  }
}

}  // namespace harmonium::detail
