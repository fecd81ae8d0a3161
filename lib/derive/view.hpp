#pragma once

#include <functional>
#include <set>

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// Another model's energy with its units in other roles, so that what is derived for one role serves another.
/// It shares the parameters of that model, which must outlive it.
class View : public Model {
 public:
  bool views(const Model& model) const { return &model == &whole_; }
  /// Takes on the name and the choice of path that the whole has now.
  void follow();

 protected:
  explicit View(Model& whole);

  Model& whole_;
};

/// The modelled visible units as hidden ones, given the context and then the hidden units.
std::shared_ptr<View> view_given_context(Model& whole);

/// The same units, but coupled hidden ones are sampled even where they could be summed out.
std::shared_ptr<View> view_with_sampled_units(Model& whole);

/// The same energy with one more column after the modelled ones, which is the coordinate τ of each row's
/// level of noise. It is a real unit if `scored`, and otherwise context. The whole keeps this view.
View& view_over_levels(Model& whole, bool scored);
/// Rows as that view takes them. `coordinates` is [rows, 1].
Tensor with_level_column(const Model& whole, const Tensor& v, const Tensor& coordinates);
/// The inverse, along the last axis.
Tensor without_level_column(const Model& whole, const Tensor& x);

/// The same energy with a score by these blocks alone, each in the coordinates in which its metric is the
/// plain one. A positive v is log v, with the same distribution. `squared` is as in `Analysis`.
std::shared_ptr<View> view_in_charts(Model& whole, const Layer& scored, const std::set<int64_t>& squared);
/// Whether those coordinates are other than the units themselves.
bool is_curved(const Units& units);
/// From rows to such coordinates of the blocks, and back.
Tensor coordinates_of(const Layer& blocks, const std::set<int64_t>& squared, const Tensor& v);
Tensor points_at(const Layer& blocks, const std::set<int64_t>& squared, const Tensor& t);

}  // namespace harmonium::detail
