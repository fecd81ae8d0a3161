#include "files/archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#define ZLIB_CONST
#include <zlib.h>

#include <clocale>

#include "files/bytes.hpp"
#include "util/memory.hpp"

namespace harmonium::detail {
namespace {

/// libarchive converts names to the locale's encoding, which by default holds only ASCII.
class Utf8Locale {
 public:
  Utf8Locale() : utf8_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), outer_(uselocale(utf8_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(outer_);
    if (utf8_ != nullptr) freelocale(utf8_);
  }

 private:
  locale_t utf8_;
  locale_t outer_;
};

class ArchiveReader {
 public:
  ArchiveReader(std::string_view bytes, std::initializer_list<int (*)(archive*)> formats) {
    for (const auto support : formats) support(reader_.get());
    archive_read_support_filter_gzip(reader_.get());
    require(archive_read_open_memory(reader_.get(), bytes.data(), bytes.size()) == ARCHIVE_OK);
  }

  Members members() {
    Members all;
    double total = 0;
    std::vector<char> piece(size_t{1} << 18U);
    archive_entry* entry = nullptr;
    for (int status = 0; (status = archive_read_next_header(reader_.get(), &entry)) != ARCHIVE_EOF;) {
      require(status >= ARCHIVE_WARN && archive_entry_pathname(entry) != nullptr);
      const bool sized = archive_entry_size_is_set(entry) != 0;
      require_memory(2 * (total + static_cast<double>(archive_entry_size(entry))), "unpacking it",
                     "use part of the data");
      auto& content = all[archive_entry_pathname(entry)];
      for (la_ssize_t count = 0;
           (count = archive_read_data(reader_.get(), piece.data(), piece.size())) != 0;) {
        require(count > 0 && (!sized || std::ssize(content) + count <= archive_entry_size(entry)));
        require_memory((sized ? 2 : 3) * (total += static_cast<double>(count)), "unpacking it",
                       "use part of the data");
        content.append(piece.data(), count);
      }
    }
    return all;
  }

  void require(bool holds) const {
    if (holds) return;
    const char* reason = archive_error_string(reader_.get());
    fail("the archive is cut off or damaged ({}); copy it again",
         reason != nullptr ? reason : "it does not end as it should");
  }

 private:
  Utf8Locale locale_;
  std::unique_ptr<archive, decltype(&archive_read_free)> reader_{archive_read_new(), archive_read_free};
};

}  // namespace

Members unpack_archive(std::string_view bytes) {
  // Reading a zip from its directory at the end notices a file that was cut between two members.
  return ArchiveReader(bytes, {archive_read_support_format_zip_seekable, archive_read_support_format_tar})
      .members();
}

std::string gunzip(std::string_view bytes) {
  // libarchive skips gzip's checksums, so a flipped bit would pass as other data.
  z_stream stream{};
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ending(&stream, inflateEnd);
  constexpr int gzip_window = 16 + MAX_WBITS;
  int status = inflateInit2(&stream, gzip_window);
  std::string content;
  std::vector<char> piece(size_t{1} << 18U);
  while (status == Z_OK) {
    const auto offered = static_cast<uInt>(std::min(bytes.size(), piece.size()));
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream.avail_in);
    content.append(piece.data(), piece.size() - stream.avail_out);
    require_memory(3 * static_cast<double>(content.size()), "unpacking it", "use part of the data");
    // Streams may be joined end to end, and zeros may pad the last.
    if (status == Z_STREAM_END && bytes.find_first_not_of('\0') != std::string_view::npos)
      status = inflateReset(&stream);
  }
  if (status != Z_STREAM_END)
    fail("the archive is cut off or damaged ({}); copy it again",
         stream.msg != nullptr ? stream.msg : "it does not end as it should");
  return content;
}

std::string pack_zip(const Members& members) {
  const Utf8Locale locale;
  std::string bytes;
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(),
                                                                       archive_write_free);
  const auto append = [](archive* /*writer*/, void* target, const void* data, size_t size) {
    static_cast<std::string*>(target)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  archive_write_set_format_zip(writer.get());
  archive_write_zip_set_compression_store(writer.get());
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  bool written = archive_write_open(writer.get(), &bytes, nullptr, append, nullptr) == ARCHIVE_OK;
  for (const auto& [name, content] : members) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_size(entry.get(), std::ssize(content));
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644U);
    written = written && archive_write_header(writer.get(), entry.get()) == ARCHIVE_OK &&
              archive_write_data(writer.get(), content.data(), content.size()) == std::ssize(content);
  }
  if (!written || archive_write_close(writer.get()) != ARCHIVE_OK) fail("cannot build the zip archive");
  return bytes;
}

}  // namespace harmonium::detail
