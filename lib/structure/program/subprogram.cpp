#include "structure/program/subprogram.hpp"

#include "util/autograd.hpp"
#include "util/thresholds.hpp"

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

void evaluate_fans(Evaluator& evaluate, const std::vector<Expr>& roots) {
  const auto inside = [](const Node* node) {
    return node->is_fan() || std::ranges::any_of(node->operands, &Node::is_fan);
  };
  std::vector<Expr> ends;
  Index widths;
  for (const auto* node : nodes_under(roots, std::not_fn(inside))) {
    if (!inside(node) || evaluate.knows(node)) continue;
    ends.emplace_back(node);
    widths.push_back(node->width);
  }
  if (ends.empty()) return;
  const Subprogram part(evaluate.program(), ends, inside);

  const auto rows = evaluate.row_count(),
             chunk = chunk_size(rows, numbers_in_a_chunk(evaluate.options().device()) / part.largest());
  std::vector<std::vector<Tensor>> pieces;
  for (const auto* node : part.given()) {
    const auto value = evaluate.value(node);
    pieces.push_back(node->inputs == 0 || rows <= chunk ? std::vector{value} : value.split(chunk));
  }
  std::vector<Tensor> results;
  for (int64_t first = 0; first < rows; first += chunk) {
    std::vector<Tensor> values;
    for (const auto& split : pieces) values.push_back(split[split.size() == 1 ? 0 : results.size()]);
    const auto run = [part, count = std::min(chunk, rows - first)](const std::vector<Tensor>& given) {
      return torch::cat(part(given, count), 1);
    };
    results.push_back(rows <= chunk ? run(values) : recomputed(run, values));
  }
  const auto all = torch::cat(results).split_with_sizes(widths, 1);
  for (size_t i = 0; i < ends.size(); ++i) evaluate.set(ends[i], all[i]);
}

}  // namespace harmonium::detail
