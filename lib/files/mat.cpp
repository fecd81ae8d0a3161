#include "files/mat.hpp"

#include <matio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/memory.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

using Variable = std::unique_ptr<matvar_t, decltype(&Mat_VarFree)>;

constexpr size_t header_size = 128;

/// libmatio reports most failures through its log alone.
thread_local std::string complaint;

void require_no_complaint(bool succeeded) {
  const auto reason = std::exchange(complaint, {});
  if (!succeeded || !reason.empty()) {
    fail("the .mat file is cut off or damaged{}; copy it again", reason.empty() ? "" : " (" + reason + ")");
  }
}

/// libmatio opens files by name only, so the bytes, which may have been unpacked, get one.
class MatFile {
 public:
  MatFile(std::string_view bytes, size_t size) : descriptor_(memfd_create("mat", MFD_CLOEXEC)), size_(size) {
    for (ssize_t written = 0;
         !bytes.empty() && (written = write(descriptor_, bytes.data(), bytes.size())) > 0;) {
      bytes.remove_prefix(written);
    }
  }
  MatFile(const MatFile&) = delete;
  MatFile& operator=(const MatFile&) = delete;
  ~MatFile() {
    if (handle_ != nullptr) Mat_Close(handle_);
    complaint.clear();  // Closing a damaged file complains again, which must not count against the next one.
    close(descriptor_);
  }

  /// HDF5 resolves the name that it is given, so version 7.3 needs the real one.
  void open(const Path& path, bool by_own_name) {
    Mat_LogInitFunc("harmonium", [](int level, const char* message) {
      if (level <= MATIO_LOG_LEVEL_CRITICAL && complaint.empty()) complaint = message;
    });
    const auto name = by_own_name ? path.string() : fmt::format("/proc/self/fd/{}", descriptor_);
    handle_ = Mat_Open(name.c_str(), MAT_ACC_RDONLY);
    require_no_complaint(handle_ != nullptr);
  }

  mat_t* handle() const { return handle_; }
  size_t size() const { return size_; }

 private:
  int descriptor_;
  size_t size_;
  mat_t* handle_ = nullptr;
};

/// Version 5 is a chain of elements that each give their length. libmatio does not notice a short last one.
void require_whole_elements(std::string_view bytes) {
  const bool big_endian = bytes[header_size - 2] == 'M';
  for (size_t offset = header_size; offset + 8 <= bytes.size();) {
    offset += 8 + read_unsigned(bytes, offset + 4, 4, big_endian);
    require_no_complaint(offset <= bytes.size());
  }
}

torch::ScalarType type_of(matio_types type) {
  static const std::map<matio_types, torch::ScalarType> types{
      {MAT_T_DOUBLE, torch::kDouble}, {MAT_T_SINGLE, torch::kFloat},  {MAT_T_INT8, torch::kChar},
      {MAT_T_UINT8, torch::kByte},    {MAT_T_INT16, torch::kShort},   {MAT_T_UINT16, torch::kUInt16},
      {MAT_T_INT32, torch::kInt},     {MAT_T_UINT32, torch::kUInt32}, {MAT_T_INT64, torch::kLong},
      {MAT_T_UINT64, torch::kUInt64}};
  require_no_complaint(types.contains(type));
  return types.at(type);
}

Tensor dense_from_sparse(const matvar_t& variable) {
  const auto& sparse = *static_cast<const mat_sparse_t*>(variable.data);
  const auto type = type_of(variable.data_type);
  const auto item = c10::elementSize(type);
  const size_t rows = variable.dims[0];
  const size_t columns = variable.dims[1];
  const auto dense = torch::zeros({static_cast<int64_t>(rows), static_cast<int64_t>(columns)}, type);
  require_no_complaint(sparse.njc == columns + 1);
  for (size_t column = 0; column < columns; ++column) {
    for (size_t entry = sparse.jc[column]; entry < sparse.jc[column + 1]; ++entry) {
      require_no_complaint(entry < sparse.nir && entry < sparse.ndata && sparse.ir[entry] < rows);
      std::copy_n(static_cast<const char*>(sparse.data) + entry * item, item,
                  static_cast<char*>(dense.data_ptr()) + (sparse.ir[entry] * columns + column) * item);
    }
  }
  return dense;
}

bool is_numeric(const matvar_t& variable) {
  return variable.class_type >= MAT_C_SPARSE && variable.class_type <= MAT_C_UINT64;
}

/// Judges a variable by its description, before its values are read.
void require_readable(const matvar_t& variable, size_t file_size) {
  if (variable.isComplex != 0) fail("the array is complex; save its real part or its magnitude");
  const bool sparse = variable.class_type == MAT_C_SPARSE;
  if (!is_numeric(variable)) {
    fail("the variable is a cell array, text or an object, not a numeric array; save a matrix");
  }
  double count = 1;
  for (int axis = 0; axis < variable.rank; ++axis) count *= static_cast<double>(variable.dims[axis]);
  constexpr double greatest_compression = 1100;  // of deflate
  require_no_complaint(variable.rank >= 2 &&
                       (sparse || count <= greatest_compression * static_cast<double>(file_size)));
  require_memory(2 * count * static_cast<double>(sparse ? 8 : Mat_SizeOfClass(variable.class_type)),
                 "the array", "use part of the data");
}

Tensor to_tensor(const matvar_t& variable) {
  if (variable.class_type == MAT_C_SPARSE) {
    require_no_complaint(variable.data != nullptr);
    return dense_from_sparse(variable);
  }
  std::vector<int64_t> shape(variable.dims, variable.dims + variable.rank);
  std::ranges::reverse(shape);
  const std::string_view bytes(static_cast<const char*>(variable.data),
                               variable.data == nullptr ? 0 : variable.nbytes);
  return reverse_axes(read_array(bytes, shape, type_of(variable.data_type), false));
}

/// `fields` leads from the variable `top` down to `variable`.
void list(const std::shared_ptr<MatFile>& file, const std::string& top,
          const std::vector<std::string>& fields, const std::shared_ptr<matvar_t>& variable, Arrays& arrays) {
  const bool one_struct = variable->class_type == MAT_C_STRUCT && variable->rank == 2 &&
                          variable->dims[0] * variable->dims[1] == 1;
  if (one_struct && variable->data != nullptr) {
    for (unsigned i = 0; i < Mat_VarGetNumberOfFields(variable.get()); ++i) {
      auto* field = Mat_VarGetStructFieldByIndex(variable.get(), i, 0);
      auto deeper = fields;
      deeper.emplace_back(Mat_VarGetStructFieldnames(variable.get())[i]);
      if (field != nullptr) list(file, top, deeper, {variable, field}, arrays);
    }
    return;
  }
  const auto decode = [=] {
    require_readable(*variable, file->size());
    const Variable whole(Mat_VarRead(file->handle(), top.c_str()), Mat_VarFree);
    auto* part = whole.get();
    for (const auto& field : fields)
      part = part == nullptr ? nullptr : Mat_VarGetStructFieldByName(part, field.c_str(), 0);
    require_no_complaint(part != nullptr);
    require_readable(*part, file->size());  // Version 4 tells only now that a sparse matrix is complex.
    return to_tensor(*part);
  };
  arrays[fields.empty() ? top : fmt::format("{}.{}", top, fmt::join(fields, "."))] = {decode,
                                                                                      is_numeric(*variable)};
}

}  // namespace

bool is_mat(const Path& path, std::string_view bytes) {
  // Version 4 has no mark of its own.
  const auto name = lower_case(path.filename().string());
  return (bytes.starts_with("MATLAB ") &&
          bytes.substr(0, header_size).find('\0') != std::string_view::npos) ||
         ((name.ends_with(".mat") || name.ends_with(".mat.gz")) &&
          bytes.substr(0, 1024).find('\0') != std::string_view::npos);
}

Arrays read_mat(const Path& path, std::string_view bytes) {
  const auto mark = bytes.size() >= header_size ? bytes.substr(header_size - 4, 4) : "";
  using namespace std::string_view_literals;
  const bool hdf5 = mark == "\0\2IM"sv || mark == "\2\0MI"sv;
  if (mark == "\0\1IM"sv || mark == "\1\0MI"sv) require_whole_elements(bytes);
  if (hdf5 && std::filesystem::file_size(path) != bytes.size())
    fail("a version 7.3 .mat file cannot be read gzipped; unpack it");

  const auto file = std::make_shared<MatFile>(hdf5 ? "" : bytes, bytes.size());
  file->open(path, hdf5);
  Arrays arrays;
  while (auto* next = Mat_VarReadNextInfo(file->handle())) {
    const std::shared_ptr<matvar_t> variable(next, Mat_VarFree);
    if (variable->name != nullptr && *variable->name != '\0')
      list(file, variable->name, {}, variable, arrays);
  }
  require_no_complaint(true);
  return arrays;
}

}  // namespace harmonium::detail
