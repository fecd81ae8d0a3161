#include "derive/flips/subprogram.hpp"

namespace harmonium::detail {

Subprogram::Subprogram(std::shared_ptr<const Program> program, std::vector<Expr> outputs,
                       const std::function<bool(const Node*)>& inside)
    : program_(std::move(program)), outputs_(std::move(outputs)) {
  for (const auto* node : nodes_under(outputs_, inside)) {
    if (!inside(node)) given_.push_back(node);
    if (node->inputs != 0) largest_ = std::max(largest_, node->height * node->width);
  }
}

std::vector<Tensor> Subprogram::operator()(c10::ArrayRef<Tensor> values, int64_t rows) const {
  Constants constants{program_, {}, values.front().options()};
  Evaluator evaluate(constants, rows);
  for (size_t i = 0; i < given_.size(); ++i) evaluate.set(given_[i], values[i]);
  std::vector<Tensor> results;
  for (const auto& output : outputs_) results.push_back(evaluate.rows(output));
  return results;
}

}  // namespace harmonium::detail
