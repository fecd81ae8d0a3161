#include "ir/ops/contractions.hpp"

#include "ir/op.hpp"
#include "ir/parameters.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// constant · Π value[index]
struct Monomial {
  struct Gathered {
    Expr value;
    Index index;
  };
  Expr constant;
  std::vector<Gathered> factors{};
};
using Polynomial = std::vector<Monomial>;

class Expansion {
 public:
  Expansion(Program& program, int most_differences)
      : program_(program), differences_left_(most_differences) {}

  /// Empty unless the node is a polynomial in constants and gathered values.
  Polynomial of(const Node* node, int depth = 0) {
    using enum kernels::Opcode;
    constexpr int deepest = 6;
    if (!node->has_rows()) return node->height == 1 ? Polynomial{{expr_of(node)}} : Polynomial();
    const auto& x = node->operands;
    if (const auto* picks = picks_of(*node))
      return std::ranges::min(*picks) < 0 ? Polynomial()
                                          : Polynomial{{number(1, node->width), {{x[0], *picks}}}};
    const auto instruction = node->op->instruction();
    if (!instruction || node->op->flat() || depth == deepest) return {};
    const auto [code, c] = std::pair(instruction->code, instruction->c);
    if (code == scale) return times(of(x[0], depth + 1), {{number(c, node->width)}});
    if (code == multiply || (code == power && c == 2)) {
      const auto first = of(x.front(), depth + 1);
      return first.empty() ? first : times(first, of(x.back(), depth + 1));
    }
    if (code != add || x[0]->has_rows() == x[1]->has_rows() || --differences_left_ < 0) return {};
    auto first = of(x[0], depth + 1);
    const auto second = times(of(x[1], depth + 1), {{number(c, node->width)}});
    if (first.empty() || second.empty()) return {};
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

 private:
  Polynomial times(const Polynomial& a, const Polynomial& b) {
    Polynomial product;
    for (const auto& left : a) {
      for (const auto& right : b) {
        auto& [constant, factors] =
            product.emplace_back(program_.multiply(left.constant, right.constant), left.factors);
        for (const auto& factor : right.factors) {
          const auto same = std::ranges::find_if(factors, [&](const auto& other) {
            return other.value.width == factor.value.width && other.index == factor.index;
          });
          same == factors.end() ? factors.push_back(factor)
                                : void(same->value = program_.multiply(same->value, factor.value));
        }
      }
    }
    return product;
  }

  Program& program_;
  int differences_left_;
};

std::optional<Expr> contracted(Program& program, Monomial monomial, const Index& targets, int64_t width) {
  auto& [constant, factors] = monomial;
  // A factor that follows the targets comes out of the sum.
  auto outside = number(1, width);
  std::erase_if(factors, [&](const auto& factor) {
    if (factor.value.width != width || factor.index != targets) return false;
    outside = factor.value;
    return true;
  });
  if (factors.empty()) return program.multiply(outside, program.scatter(constant, targets, width));
  if (factors.size() > (width == 1 ? 2 : 1)) return std::nullopt;
  const auto& [x, inner] = factors.front();
  const auto& outer = factors.size() == 2 ? factors[1].index : targets;
  const auto columns = factors.size() == 2 ? factors[1].value.width : width;
  if (x.width * columns > 3 * constant.width) return std::nullopt;
  Index places(constant.width);
  for (int64_t e = 0; e < constant.width; ++e) places[e] = inner[e] * columns + outer[e];
  const auto entries = program.scatter(constant, places, x.width * columns);
  const auto product = entries.node == nullptr
                           ? entries.scale * program.gather(program.sum(x), Index(columns, 0))
                           : program.project(x, reshaped(program, entries, x.width, columns));
  return program.multiply(
      outside, factors.size() == 1 ? product : program.sum(program.multiply(product, factors[1].value)));
}

}  // namespace

std::optional<Expr> as_matrix_products(Program& program, const Expr& terms, const Index& targets,
                                       int64_t width, int most_differences) {
  if (terms.is_constant() || terms.width < threshold(Threshold::least_indexed_terms)) return std::nullopt;
  const auto monomials = Expansion(program, most_differences).of(terms.node);
  const auto is_broadcast = [&](const Monomial& monomial) {
    return std::ranges::all_of(monomial.factors,
                               [&](const auto& factor) { return 2 * factor.value.width <= terms.width; });
  };
  const auto has_matrix = [](const Monomial& monomial) { return monomial.constant.node != nullptr; };
  if (std::ranges::none_of(monomials, has_matrix) || !std::ranges::all_of(monomials, is_broadcast))
    return std::nullopt;
  auto total = number(0, width);
  for (const auto& monomial : monomials) {
    const auto part = contracted(program, monomial, targets, width);
    if (!part) return std::nullopt;
    total = program.add(total, *part);
  }
  return terms.scale * total;
}

}  // namespace harmonium::detail
