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
    Value(std::string text) : text_(std::move(text)) {}
    Value(const char* text) : text_(text) {}
    Value(const std::vector<int64_t>& sizes);
    template <typename Number>
      requires std::is_arithmetic_v<Number>
    Value(Number number)
        : text_(std::is_same_v<Number, bool> ? (number != Number{} ? "true" : "false")
                                             : spell(static_cast<double>(number))) {}

    const std::string& text() const { return text_; }

   private:
    static std::string spell(double number);
    std::string text_;
  };

  Options() = default;
  Options(std::initializer_list<std::pair<std::string, Value>> values);

  Options& set(const std::string& name, const Value& value);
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
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {}) const;
  double number(const std::string& name, std::optional<double> fallback = {}) const;
  bool flag(const std::string& name, std::optional<bool> fallback = {}) const;
  std::string text(const std::string& name, const std::optional<std::string>& fallback = {}) const;

  const std::map<std::string, std::string>& given() const { return given_; }
  const std::map<std::string, std::string>& used() const { return used_; }

 private:
  const std::string& read(const std::string& name, const std::optional<Value>& fallback) const;

  std::map<std::string, std::string> given_;
  mutable std::map<std::string, std::string> used_;
};

}  // namespace harmonium
