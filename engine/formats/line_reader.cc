#include "engine/formats/line_reader.h"

#include <zlib.h>

#include <utility>

#include "absl/strings/strip.h"
#include "kernels/base/error.h"
#include "kernels/base/file/mapped_file.h"

namespace lockstep {

LineReader::LineReader(std::string path)
    : path_(std::move(path)), file_(nullptr, gzclose), buffer_(size_t{64} << 10, '\0') {
  MapFile(path_);  // It says why a path is no readable file.
  file_.reset(gzopen(path_.c_str(), "rbe"));
  if (!file_) throw BadInput(path_, ": cannot read the file");
  Refill();
  if (unread_.starts_with("\xFF\xFE") || unread_.starts_with("\xFE\xFF"))
    throw BadInput(path_, ": this is UTF-16. Save it as UTF-8");
  absl::ConsumePrefix(&unread_, "\xEF\xBB\xBF");
}

bool LineReader::Refill() {
  const int size = gzread(file_.get(), buffer_.data(), static_cast<unsigned>(buffer_.size()));
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (code == Z_ERRNO) throw BadInput(path_, ": cannot read the file");
  if (code != Z_OK)
    throw BadInput(path_, ": the gzip data is truncated or corrupt. Fetch the file again");
  unread_ = std::string_view(buffer_).substr(0, size);
  return size > 0;
}

bool LineReader::Read(std::string& to, size_t most) {
  const size_t before = to.size();
  while (to.size() - before < most && (!unread_.empty() || Refill())) {
    std::string_view part = unread_.substr(0, most - (to.size() - before));
    part = part.substr(0, std::min(part.find('\n'), part.size() - 1) + 1);
    to += part;
    unread_.remove_prefix(part.size());
    if (std::exchange(starts_line_, part.ends_with('\n'))) ++line_;
    if (starts_line_) break;
  }
  return to.size() > before;
}

}  // namespace lockstep
