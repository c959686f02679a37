#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace oncelog::search {

// One connection to SQLite, for one thread at a time. After the first failure every statement does
// nothing and status() names the cause, so a caller does all that it needs and checks once.
class Database {
 public:
  using Value = std::variant<std::nullptr_t, std::int64_t, double, std::string_view>;
  using Values = std::vector<Value>;

  class Columns {
   public:
    explicit Columns(sqlite3_stmt* statement) : statement_(statement) {}
    bool IsNull(int column) const;
    std::int64_t Integer(int column) const;
    double Real(int column) const;
    std::string_view Text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  explicit Database(const std::string& file);

  // Several statements, with no values.
  void Execute(const std::string& script);
  // `visit` returns false to stop. It may run other statements, but not this one.
  void Run(const std::string& sql, const Values& values = {},
           const std::function<bool(const Columns&)>& visit = {});
  // The first column of the first row, or 0.
  std::int64_t Number(const std::string& sql, const Values& values = {});
  // Lets go of the prepared statements if there are many. None may be running.
  void Tidy();

  // kCorrupt unless the fault lies with the disk or the memory.
  const Result<void>& status() const { return status_; }

 private:
  bool Check(int code);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::unordered_map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> prepared_;
  Result<void> status_;
};

inline std::int64_t Signed(std::uint64_t number) { return static_cast<std::int64_t>(number); }

}  // namespace oncelog::search
