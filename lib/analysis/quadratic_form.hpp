#pragma once

#include "capture/provenance.hpp"

namespace harmonium::detail {

/// Finds sums that are quadratic forms x′Mx, however the products are spelled and grouped.
class QuadraticForms {
 public:
  /// `twins` has, for each value, the first one that was computed in the same way.
  QuadraticForms(const Provenance& provenance, unsigned trusted, const std::vector<size_t>& twins);

  /// Whether each entry of the result of a sum or a product is such a form with a positive semi-definite M.
  /// The matrices between the two x must come from `trusted` sources.
  bool is_not_negative(const Record::Operation& operation) const;

 private:
  /// Vectors among the entries of one storage, which `source` filled. They equal the next ones in a chain of
  /// such vectors times `matrix`.
  struct Vectors {
    size_t source;
    Tensor addresses;  ///< [count, length]
    Tensor matrix{};   ///< [count or 1, their length, length]; undefined for the identity.
  };

  size_t source_of(size_t id) const;
  Tensor addresses_of(size_t id) const;
  /// The vectors, then those that they were computed from, for as long as the steps are linear.
  std::vector<Vectors> chain_of(Vectors x) const;
  std::optional<Vectors> earlier(Vectors& x) const;
  bool pairs_are_not_negative(const Vectors& a, const Vectors& b) const;

  const Provenance& provenance_;
  const Record& record_;
  unsigned trusted_;
  const std::vector<size_t>& twins_;
  std::vector<const Record::Operation*> producers_;
};

}  // namespace harmonium::detail
