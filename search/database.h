#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/result.h"

namespace oncelog::search {

// One connection to SQLite, for one thread at a time. After the first failure every statement does
// nothing and status() names the cause, so a caller does all that it needs and checks once.
class Database {
 public:
  using Value = std::variant<std::nullptr_t, std::int64_t, double, std::string_view>;
  using Values = std::vector<Value>;

  struct Columns {
    bool IsNull(int column) const { return sqlite3_column_type(row, column) == SQLITE_NULL; }
    std::int64_t Integer(int column) const { return sqlite3_column_int64(row, column); }
    double Real(int column) const { return sqlite3_column_double(row, column); }
    std::string_view Text(int column) const {
      const auto* text = static_cast<const char*>(sqlite3_column_blob(row, column));
      return {text, static_cast<std::size_t>(sqlite3_column_bytes(row, column))};
    }
    sqlite3_stmt* row;
  };

  explicit Database(const std::string& file);

  // Several statements, with no values.
  void Execute(const std::string& script);
  // `visit` returns false to stop. It may run other statements, but not this one.
  void Run(const std::string& sql, const Values& values = {},
           const std::function<bool(const Columns&)>& visit = {});
  // The first column of the first row, or 0.
  std::int64_t Number(const std::string& sql, const Values& values = {});
  // Gives SQL a function of one integer, in place of any of that name. No statement may be running.
  using Function = std::function<std::int64_t(std::int64_t)>;
  void Define(const std::string& name, Function function);
  // Lets go of the prepared statements if there are many. None may be running.
  void Tidy() {
    if (prepared_.size() > 256) prepared_.clear();
  }

  // kCorrupt unless the fault lies with the disk or the memory.
  const Result<void>& status() const { return status_; }

 private:
  bool Check(int code);

  std::unordered_map<std::string, Function> functions_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::unordered_map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> prepared_;
  Result<void> status_;
};

inline std::int64_t Signed(std::uint64_t number) { return static_cast<std::int64_t>(number); }

// Makes the directory and the index's file, or closes them to other users, and returns that file's
// path. Fails if it is a database of someone else's: the directory may hold the user's files.
Result<std::string> PrepareFile(const std::filesystem::path& directory);

// Returns whether there was an index. It must be closed.
Result<bool> DeleteFiles(const std::filesystem::path& directory);

}  // namespace oncelog::search
