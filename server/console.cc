#include "server/console.h"

#include <algorithm>
#include <array>

// From console/embed.cc.in.
extern "C" const char oncelog_console_html[], oncelog_console_js[], oncelog_console_css[],
    oncelog_console_svg[];

namespace oncelog::server {
namespace {

constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

struct EmbeddedFile {
  std::string_view path;
  std::string_view type;
  const char* text;
};

constexpr std::array<EmbeddedFile, 4> kFiles = {{
    {"/", "text/html; charset=utf-8", oncelog_console_html},
    {"/console.js", "text/javascript; charset=utf-8", oncelog_console_js},
    {"/console.css", "text/css; charset=utf-8", oncelog_console_css},
    {"/icon.svg", "image/svg+xml", oncelog_console_svg},
}};

const EmbeddedFile* FindFile(const Request& request) {
  const std::string_view path =
      std::string_view(request.target).substr(0, request.target.find('?'));
  const auto* file = std::ranges::find(kFiles, path, &EmbeddedFile::path);
  return file != kFiles.end() ? file : nullptr;
}

}  // namespace

bool IsForConsole(const Request& request) { return FindFile(request) != nullptr; }

Response ConsoleFile(const Request& request) {
  const EmbeddedFile& file = *FindFile(request);
  return {.content_type = file.type,
          .body = file.text,
          .headers = {{"Content-Security-Policy", kPolicy},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Referrer-Policy", "no-referrer"},
                      {"Cache-Control", "no-cache"}}};
}

}  // namespace oncelog::server
