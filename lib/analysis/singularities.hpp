#pragma once

#include <functional>
#include <map>
#include <string>

namespace harmonium::detail {

/// The places in v at which a value may not be smooth. Most lie at the zeros of some earlier recorded value,
/// their *site*: |u| has a kink at the site u, and 1/‖x − y‖ a pole at the site x − y. Two things clear a
/// kink there. It is gone once the value vanishes fast enough, as |u|³ does. And it does not matter beside a
/// repulsive pole, where the density is zero.
///
/// Entries that line up elementwise share a *key*. Any other operation must call `rekey`.
struct Singularities {
  /// The value is |site|^order times something else.
  struct Zero {
    size_t site;
    double order;
    bool moves;              ///< Whether the parameters move a whole surface of such zeros.
    bool one_sided = false;  ///< Whether it stays zero on one side, as relu does.
  };
  struct Kink {
    size_t site;
    std::string cause;
    bool mirrored;  ///< Whether an even power undoes it.
  };

  /// Names an operation that is not proved smooth, and that nothing later can clear; empty if there is none.
  std::string roughness;
  /// Whether knowing more constants could clear that, as it can for a root of u² + c.
  bool for_want_of_values = false;
  std::map<size_t, Zero> zeros;         ///< By key.
  std::map<size_t, Kink> kinks;         ///< By key.
  std::map<size_t, std::string> poles;  ///< The operations that made them, by site.

  /// Takes on all but the zeros.
  void inherit(const Singularities& from);
  void add_roughness(const std::string& cause, bool values_could_help);
  void rekey(const std::function<size_t(size_t)>& new_key);

  // Each of these changes the singularities of x into those of a function of it.
  /// |x|, or with `one_sided` a rectifier. Any other function that is linear on each side of zero is neither.
  void bend_at_zero(const std::string& cause, bool mirrored, bool one_sided);
  /// x^exponent. Unless the exponent is whole, x must not be negative.
  void raise(const std::string& operation, double exponent);
  void take_logarithm(const std::string& operation);
  /// A function that may do anything to a pole.
  void hide_poles(const std::string& operation);
  void multiply_by(const std::string& operation, const Singularities& other);

  /// At the result: turns the kinks that are left into roughness.
  void settle();

 private:
  void add_poles(const std::string& operation);
  void clear_flattened_kinks();
};

}  // namespace harmonium::detail
