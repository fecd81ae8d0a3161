#pragma once

#include "harmonium/family.hpp"
#include "harmonium/units.hpp"
#include "ir/var.hpp"

// What a `Conditional` computes, as nodes of a program.
namespace harmonium::detail {

/// A value that must pass a test, or else the conditional cannot be normalised.
struct Requirement {
  Expr value;
  std::function<void(const Tensor&)> check;
};

struct FamilyForms {
  Var log_normaliser;
  std::vector<Var> moments;  ///< E[Tₛ]
  std::function<Var(int64_t i, int64_t j)> covariance;
  std::vector<Requirement> requirements{};
  /// A draw as a function of noise, if it is one. The noise is uniform on [0, 1), or else standard normal.
  std::function<Var(const Var& noise)> draw{};
  bool normal_noise = false;

  /// For a family with one statistic.
  static FamilyForms of_mean(const Var& log_normaliser, const Var& mean, const Var& variance);
  void require_positive(const Var& value, const char* name);
};

/// The natural parameters of one block.
struct Naturals {
  std::vector<Var> eta;
  Units units;
  std::function<std::unique_ptr<Conditional>(const std::vector<Tensor>& natural)> conditional;
  /// Labels the mean, before anything else uses it.
  std::function<Var(const Var&)> name = std::identity();

  /// A node that asks the `Conditional`, and is printed as `description` says.
  Var ask(Opaque description, int64_t width, const std::function<Tensor(const Conditional&)>& question) const;
};

/// The library's own families write their moments as expressions, wherever those keep their digits.
class BuiltInFamily : public Family {
 public:
  virtual FamilyForms forms(const Naturals& given) const = 0;
};

/// Any other family is asked for each of them. Refusals name the block.
FamilyForms family_forms(Program& program, const std::shared_ptr<const Family>& family, const Block& block,
                         const std::vector<Expr>& natural,
                         const std::function<Var(const Var&)>& name = std::identity());

/// A draw of the block for each row of `given`, as an expression in noise. Empty if the family has no such
/// form, or if each draw would need a test of its conditional.
std::optional<Expr> fused_draw(Program& program, const std::shared_ptr<const Family>& family,
                               const Block& block, const Expr& given, const std::vector<Expr>& natural);

/// Rethrows the reason why a block's conditional cannot be normalised, with its name.
[[noreturn]] void refuse_conditional(const Family& family, const Block& block, const Error& reason);

/// log 2π in each column of `like`, which is printed by that name.
Var log_two_pi(const Var& like);

/// The forms of the sum of n bits with the same log-odds.
FamilyForms binomial_forms(double n, const Naturals& given);

}  // namespace harmonium::detail
