#include "structure/jacobian.hpp"

#include <set>

#include "structure/calculus.hpp"

namespace harmonium::detail {

Jacobians::Terms Jacobians::of(const Expr& x) {
  if (!x.depends_on(input_.node->inputs)) return {};
  if (!known_.contains(x.node)) known_.emplace(x.node, compute(*x.node));
  auto terms = known_.at(x.node);
  for (auto& term : terms) term.right = x.scale * term.right;
  return terms;
}

Jacobians::Terms Jacobians::compute(const Node& node) {
  if (node.kind == Kind::input) {
    const auto kept = columns_.empty()
                          ? number(1, node.width)
                          : program_.scatter(number(1, std::ssize(columns_)), columns_, node.width);
    return {{kept, index_range(0, node.width)}};
  }
  Terms terms;
  for (size_t k = 0; k < node.operands.size(); ++k) {
    for (auto term : of(node.operands[k])) {
      if (node.pointwise()) {
        term.right = program_.multiply(term.right, partial(program_, node, k));
        append(terms, term);
      } else {
        append(terms, node.kind == Kind::gather ? gathered(term, node.index) : projected(term, node));
      }
    }
  }
  return terms;
}

void Jacobians::append(Terms& terms, const Term& term) {
  const auto same = [](const Expr& a, const Expr& b) { return a.node == b.node && a.scale == b.scale; };
  for (auto& other : terms) {
    if (other.sources == term.sources && same(other.left, term.left) && same(other.matrix, term.matrix) &&
        std::ranges::equal(other.earlier, term.earlier, same)) {
      other.right = program_.add(other.right, term.right);
      return;
    }
  }
  constexpr size_t most_terms = 16;  // Each pair of them costs a pass.
  if (terms.size() == most_terms) throw Obstacle("too many separate routes lead from v to one value");
  terms.push_back(term);
}

Jacobians::Term Jacobians::gathered(const Term& term, const Index& index) {
  if (!term.local())
    return {
        program_.gather(term.right, index), {}, term.left, program_.gather(term.matrix, index), term.earlier};
  Term result{program_.gather(term.right, index)};
  for (const auto i : index) result.sources.push_back(term.sources[i]);
  return result;
}

/// Through a projection, or a scatter, which is a projection by zeros and ones.
Jacobians::Term Jacobians::projected(const Term& term, const Node& node) {
  const bool scatters = node.kind == Kind::scatter;
  const auto ones = number(1, node.width);
  if (!term.local() && term.right.is_constant()) {
    const auto inner = program_.multiply(term.matrix, term.right);
    return {ones,
            {},
            term.left,
            scatters ? program_.scatter(inner, node.index, node.width)
                     : program_.project(inner, node.operands[1]),
            term.earlier};
  }
  const Expr matrix = scatters ? program_.indicator(node.index, node.width) : node.operands[1];
  const auto by_source = [&](const Expr& rows) {
    return program_.transpose(program_.scatter(program_.transpose(rows), term.sources, input_.width));
  };
  if (term.local() && std::set(term.sources.begin(), term.sources.end()).size() == term.sources.size()) {
    return {ones, {}, program_.scatter(term.right, term.sources, input_.width), by_source(matrix)};
  }
  if (term.right.is_constant())
    return {ones, {}, number(1, input_.width), by_source(scale_rows(matrix, term.right))};
  return {ones, {}, term.right, matrix, chain(term)};
}

/// All of a term but its right factor.
std::vector<Expr> Jacobians::chain(const Term& term) {
  if (term.local())
    return {number(1, input_.width), program_.transpose(program_.indicator(term.sources, input_.width))};
  auto all = term.earlier;
  all.insert(all.end(), {term.left, term.matrix});
  return all;
}

Expr Jacobians::scale_rows(const Expr& matrix, const Expr& factors) {
  if (factors.node == nullptr) return factors.scale * matrix;
  return program_.multiply(matrix, program_.gather(program_.transpose(factors), Index(matrix.width, 0)));
}

Expr Jacobians::gram(const Term& a, const Term& b) {
  if (b.local() && !a.local()) return gram(b, a);
  const auto width = a.right.width;
  const auto both = program_.multiply(a.right, b.right);
  if (!a.earlier.empty() || !b.earlier.empty())
    return program_.multiply(both, program_.chain_gram(chain(a), chain(b)));
  if (!a.local()) {
    return program_.multiply(
        both, program_.project(program_.multiply(a.left, b.left), program_.multiply(a.matrix, b.matrix)));
  }
  if (!b.local()) {
    if (b.matrix.is_zero()) return number(0, width);
    const auto entries = program_.diagonal(program_.gather(program_.transpose(b.matrix), a.sources));
    return program_.multiply(both, program_.multiply(program_.gather(b.left, a.sources), entries));
  }
  Index shared;
  for (int64_t j = 0; j < width; ++j) {
    if (a.sources[j] == b.sources[j]) shared.push_back(j);
  }
  return shared.empty() ? number(0, width) : program_.scatter(program_.gather(both, shared), shared, width);
}

Expr Jacobians::gram(const Expr& a, const Expr& b) {
  Expr total = number(0, a.width);
  for (const auto& left : of(a)) {
    for (const auto& right : of(b)) total = program_.add(total, gram(left, right));
  }
  return total;
}

Expr Jacobians::matrix(const Expr& x) {
  Expr total = number(0, x.width);
  for (const auto& term : of(x)) {
    const auto unscaled = term.local() ? program_.transpose(program_.indicator(term.sources, input_.width))
                                       : scale_rows(term.matrix, term.left);
    total = program_.add(total, program_.multiply(unscaled, term.right));
  }
  return total;
}

Expr Jacobians::outer(const Expr& weight, const Expr& a, const Expr& b) {
  for (const auto& [local, other] : {std::pair(a, b), std::pair(b, a)}) {
    const auto terms = of(local);
    if (terms.size() != 1 || !terms.front().local()) continue;
    const auto scaled = program_.multiply(matrix(other), program_.multiply(weight, terms.front().right));
    return program_.scatter(scaled, terms.front().sources, input_.width);
  }
  const auto second = matrix(b);
  if (second.is_zero()) return number(0, input_.width);
  return program_.project(program_.multiply(matrix(a), weight), program_.transpose(second));
}

}  // namespace harmonium::detail
