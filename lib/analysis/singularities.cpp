#include "analysis/singularities.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace harmonium::detail {
namespace {

std::string reaches_zero(const std::string& operation) {
  return fmt::format("'{}' on a path from v has an argument that can reach zero", operation);
}

template <typename Value>
void change_keys(std::map<size_t, Value>& by_key, const std::function<size_t(size_t)>& new_key) {
  for (auto& [key, value] : std::exchange(by_key, {})) by_key.emplace(new_key(key), std::move(value));
}

}  // namespace

void Singularities::inherit(const Singularities& from) {
  if (!from.roughness.empty()) add_roughness(from.roughness, from.for_want_of_values);
  for (const auto& [key, kink] : from.kinks) kinks.emplace(key, kink).first->second.mirrored &= kink.mirrored;
  poles.insert(from.poles.begin(), from.poles.end());
}

void Singularities::add_roughness(const std::string& cause, bool values_could_help) {
  if (!roughness.empty() && (values_could_help || !for_want_of_values)) return;
  roughness = cause;
  for_want_of_values = values_could_help;
}

void Singularities::rekey(const std::function<size_t(size_t)>& new_key) {
  change_keys(zeros, new_key);
  change_keys(kinks, new_key);
}

void Singularities::bend_at_zero(const std::string& cause, bool mirrored, bool one_sided) {
  for (auto& [key, zero] : zeros) {
    if (zero.order <= 0) continue;
    zero.one_sided = zero.one_sided || one_sided;
    kinks.emplace(key, Kink{zero.site, cause, mirrored}).first->second.mirrored &= mirrored;
  }
  clear_flattened_kinks();
}

void Singularities::raise(const std::string& operation, double exponent) {
  if (exponent < 0) {
    hide_poles(operation);
    add_poles(operation);
  }
  for (auto& [key, zero] : zeros) {
    zero.order *= exponent;
    const auto kink = kinks.find(key);
    if (exponent > 0 && std::fmod(exponent, 2) == 0 && zero.order >= 2 && kink != kinks.end() &&
        kink->second.mirrored)
      kinks.erase(kink);
  }
  if (exponent != std::round(exponent)) bend_at_zero(reaches_zero(operation), true, false);
  clear_flattened_kinks();
}

void Singularities::take_logarithm(const std::string& operation) {
  hide_poles(operation);
  add_poles(operation);
  zeros.clear();
}

void Singularities::add_poles(const std::string& operation) {
  for (const auto& [key, zero] : zeros) {
    // A surface that the parameters sweep across the data gives the loss a pole at each row.
    if (zero.one_sided || zero.moves) add_roughness(reaches_zero(operation), true);
    poles.emplace(zero.site, operation);
  }
}

void Singularities::hide_poles(const std::string& operation) {
  if (poles.empty()) return;
  add_roughness(fmt::format("{}, and '{}' may turn that pole into a kink",
                            reaches_zero(poles.begin()->second), operation),
                true);
}

void Singularities::multiply_by(const std::string& operation, const Singularities& other) {
  inherit(other);
  for (const auto& [key, zero] : other.zeros) {
    const auto [own, added] = zeros.emplace(key, zero);
    if (added) continue;
    own->second.order += zero.order;
    own->second.one_sided = own->second.one_sided || zero.one_sided;
  }
  const auto cancels = [&](const auto& entry) {
    return entry.second.order >= 0 && poles.contains(entry.second.site);
  };
  if (std::ranges::any_of(zeros, cancels)) hide_poles(operation);
  clear_flattened_kinks();
}

/// Past the order 2 the curvature is continuous. At that order it jumps, which the loss can bear, but its
/// gradient misses the jump wherever the parameters move it.
void Singularities::clear_flattened_kinks() {
  for (const auto& [key, zero] : zeros) {
    if (zero.order > 2 || (zero.order == 2 && !zero.moves)) kinks.erase(key);
  }
}

void Singularities::settle() {
  for (const auto& [key, kink] : kinks) {
    if (!poles.contains(kink.site)) add_roughness(kink.cause, true);
  }
}

}  // namespace harmonium::detail
