#pragma once

#include <memory>

#include "harmonium/units.hpp"
#include "ir/selection.hpp"

namespace harmonium::detail {

/// How coupled hidden units are summed out. They fall into groups that no term of the energy joins. In each
/// group some discrete units are enumerated, and given those the others are independent or jointly Gaussian.
/// State k of the layer is the k-th state of every group at once.
struct Elimination {
  enum class Role : uint8_t { enumerated, independent, gaussian };

  /// `labels` has one entry for each column of the layer, the same within a group.
  Elimination(Layer hidden, std::vector<Role> block_roles, const Index& labels, int enumerated_degree);

  /// The most states that a group would have.
  static double most_states(const Layer& layer, const std::vector<Role>& roles, const Index& labels);

  /// The order, in words.
  std::string describe() const;
  bool operator==(const Elimination& other) const;

  Layer layer;
  std::vector<Role> roles;
  /// Of the energy as a polynomial in the enumerated units; negative if it is none.
  int degree;

  int64_t groups = 0;
  int64_t states = 1;
  Index states_of;  ///< By group. Those of a higher number are impossible.
  /// For each block, the group of each unit and of each column.
  std::vector<Selection> unit_groups;
  std::vector<Selection> column_groups;
  /// [states, layer width], on the CPU. Whatever is not enumerated is at its reference state, as all is in
  /// state 0.
  Tensor settings;

  /// The Gaussian blocks' columns are taken side by side, and then as [groups that have any, size], with
  /// gaps.
  struct Gaussians {
    int64_t size;
    Selection groups;
    Selection gathered;  ///< Each place's column; a gap has the one past the last.
    Selection places;    ///< Each column's place.
  };
  std::optional<Gaussians> gaussians;

  /// The name of the first Gaussian block.
  const std::string& gaussian_block() const {
    return layer[std::ranges::find(roles, Role::gaussian) - roles.begin()].name;
  }

  /// The groups that have more than one state.
  Index enumerated_groups() const;
  /// The units of a block in each group.
  std::vector<Index> members(size_t block) const;
};

/// Points on [0, 1], with weights, that integrate the derivative of a polynomial of this degree exactly.
std::vector<std::pair<double, double>> path_rule(int degree);

}  // namespace harmonium::detail
