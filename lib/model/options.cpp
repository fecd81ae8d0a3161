#include "harmonium/options.hpp"

#include <c10/util/accumulate.h>

#include <cmath>

#include "model/missing_option.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

using detail::fail;

template <typename T>
std::optional<Options::Value> as_value(const std::optional<T>& fallback) {
  return fallback ? std::optional<Options::Value>(*fallback) : std::nullopt;
}

int64_t parse_size(const std::string& name, std::string_view text) {
  const auto value = detail::parse<int64_t>(detail::trim(text));
  if (!value || *value < 1) fail("option '{}' is '{}', but takes whole numbers of at least 1", name, text);
  return *value;
}

}  // namespace

Options::Value::Value(const std::vector<int64_t>& sizes) : text_(fmt::to_string(fmt::join(sizes, ","))) {}

std::string Options::Value::spell(double number) { return fmt::format("{}", number); }

Options::Options(std::initializer_list<std::pair<std::string, Value>> values) {
  for (const auto& [name, value] : values) set(name, value);
}

Options& Options::set(const std::string& name, const Value& value) {
  given_[name] = value.text();
  return *this;
}

const std::string& Options::read(const std::string& name, const std::optional<Value>& fallback) const {
  if (has(name)) return used_[name] = given_.at(name);
  if (!fallback) throw detail::MissingOption(name);
  return used_[name] = fallback->text();
}

std::vector<int64_t> Options::shape() const {
  if (!has("shape") && !has("columns")) {
    fail("the size of a row of data is unknown; give the option 'columns' or 'shape'");
  }
  return has("shape") ? sizes("shape") : std::vector{size("columns")};
}

int64_t Options::columns() const {
  return has("columns") ? size("columns") : c10::multiply_integers(shape());
}

int64_t Options::size(const std::string& name, std::optional<int64_t> fallback) const {
  return parse_size(name, read(name, as_value(fallback)));
}

std::vector<int64_t> Options::sizes(const std::string& name, const std::vector<int64_t>& fallback) const {
  std::vector<int64_t> values;
  const auto& list = read(name, fallback.empty() ? std::nullopt : std::optional<Value>(fallback));
  for (const auto part : detail::split(list, ',')) values.push_back(parse_size(name, part));
  return values;
}

int64_t Options::integer(const std::string& name, std::optional<int64_t> fallback) const {
  const auto& text = read(name, as_value(fallback));
  const auto value = detail::parse<int64_t>(text);
  if (!value) fail("option '{}' is '{}', but takes a whole number", name, text);
  return *value;
}

double Options::number(const std::string& name, std::optional<double> fallback) const {
  const auto& text = read(name, as_value(fallback));
  const auto value = detail::parse<double>(text);
  if (!value || !std::isfinite(*value)) fail("option '{}' is '{}', but takes a finite number", name, text);
  return *value;
}

bool Options::flag(const std::string& name, std::optional<bool> fallback) const {
  const auto& text = read(name, as_value(fallback));
  if (text != "true" && text != "false") fail("option '{}' is '{}', but takes true or false", name, text);
  return text == "true";
}

std::string Options::text(const std::string& name, const std::optional<std::string>& fallback) const {
  return read(name, as_value(fallback));
}

}  // namespace harmonium
