#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace harmonium {

/// Named settings of a model or an objective, held as the text that `--set` takes. Reading one gives it a
/// type and a default, and notes the result in `used()`, which is what a saved model is rebuilt from.
class Options {
 public:
  /// A number, flag, text or list of sizes.
  class Value {
   public:
    /// From text.
    Value(std::string text) : text_(std::move(text)) {}
    /// From a literal, which would otherwise become a flag.
    Value(const char* text) : text_(text) {}
    /// Joined by commas.
    Value(const std::vector<int64_t>& sizes);
    /// A `bool` becomes "true" or "false".
    template <typename Number>
      requires std::is_arithmetic_v<Number>
    Value(Number number)
        : text_(std::is_same_v<Number, bool> ? (number != Number{} ? "true" : "false")
                                             : spell(static_cast<double>(number))) {}

    /// As `--set` would take it.
    const std::string& text() const { return text_; }

   private:
    static std::string spell(double number);
    std::string text_;
  };

  Options() = default;
  /// As in `{{"hidden", 64}, {"columns", 784}}`.
  Options(std::initializer_list<std::pair<std::string, Value>> values);

  /// Gives a value, or replaces it.
  Options& set(const std::string& name, const Value& value);
  /// Whether it was given.
  bool has(const std::string& name) const { return given_.contains(name); }

  /// The shape of one row of data, such as {28, 28}; the option is "shape".
  std::vector<int64_t> shape() const;
  /// The number of values in one row of data: the option "columns", or else the product of the shape.
  int64_t columns() const;

  // Without a fallback, the option is required.
  /// A whole number of at least 1.
  int64_t size(const std::string& name, std::optional<int64_t> fallback = {}) const;
  /// Sizes separated by commas.
  std::vector<int64_t> sizes(const std::string& name, const std::vector<int64_t>& fallback = {}) const;
  /// Any whole number.
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {}) const;
  /// A real number.
  double number(const std::string& name, std::optional<double> fallback = {}) const;
  /// True or false.
  bool flag(const std::string& name, std::optional<bool> fallback = {}) const;
  /// As it was given.
  std::string text(const std::string& name, const std::optional<std::string>& fallback = {}) const;

  /// All that was given, by name.
  const std::map<std::string, std::string>& given() const { return given_; }
  /// All that has been read, with the fallbacks that were taken.
  const std::map<std::string, std::string>& used() const { return used_; }

 private:
  const std::string& read(const std::string& name, const std::optional<Value>& fallback) const;

  std::map<std::string, std::string> given_;
  mutable std::map<std::string, std::string> used_;
};

}  // namespace harmonium
