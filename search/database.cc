#include "search/database.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

namespace oncelog::search {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIndexFile = "index.sqlite";
constexpr std::array kIndexFiles = {"index.sqlite-wal", "index.sqlite-shm", "index.sqlite-journal",
                                    kIndexFile};

// A sound database that has tables, but not the first that an index gets.
bool IsForeign(const fs::path& file) {
  if (std::error_code ignored; !fs::exists(file, ignored)) return false;
  Database database(file);
  database.Execute("PRAGMA locking_mode = EXCLUSIVE");
  return database.Number(
             "SELECT count(*) > 0 AND total(sql LIKE 'CREATE TABLE place (%cursor TEXT)') = 0 "
             "FROM sqlite_schema") == 1;
}

int Bind(sqlite3_stmt* statement, int place, const Database::Value& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value))
    return sqlite3_bind_int64(statement, place, *number);
  if (const auto* number = std::get_if<double>(&value))
    return sqlite3_bind_double(statement, place, *number);
  if (const auto* text = std::get_if<std::string_view>(&value))
    return sqlite3_bind_text64(statement, place, text->empty() ? "" : text->data(), text->size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  return sqlite3_bind_null(statement, place);
}

}  // namespace

Database::Database(const std::string& file) : connection_(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(file.c_str(), &opened,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  Check(code);
}

bool Database::Check(int code) {
  if (status_ && code != SQLITE_OK && code != SQLITE_DONE && code != SQLITE_ROW) {
    const bool passing = code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_NOMEM ||
                         code == SQLITE_CANTOPEN || code == SQLITE_BUSY;
    status_ = Fail(passing ? Code::kIo : Code::kCorrupt, "the search index: {}",
                   sqlite3_errmsg(connection_.get()));
  }
  return status_.has_value();
}

void Database::Execute(const std::string& script) {
  if (status_) Check(sqlite3_exec(connection_.get(), script.c_str(), nullptr, nullptr, nullptr));
}

void Database::Run(const std::string& sql, const Values& values,
                   const std::function<bool(const Columns&)>& visit) {
  if (!status_) return;
  auto& kept = prepared_.try_emplace(sql, nullptr, sqlite3_finalize).first->second;
  sqlite3_stmt* statement = kept.get();
  if (statement == nullptr) {
    if (!Check(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr))) return;
    kept.reset(statement);
  }
  for (int i = 0; i < std::ssize(values); ++i) Check(Bind(statement, i + 1, values[i]));
  for (bool more = status_.has_value(); more;) {
    const int code = sqlite3_step(statement);
    more = Check(code) && code == SQLITE_ROW && (!visit || visit(Columns{statement}));
  }
  Check(sqlite3_reset(statement));
}

std::int64_t Database::Number(const std::string& sql, const Values& values) {
  std::int64_t number = 0;
  Run(sql, values, [&](const Columns& row) {
    number = row.Integer(0);
    return false;
  });
  return number;
}

void Database::Define(const std::string& name, Function function) {
  const auto [kept, first] = functions_.insert_or_assign(name, std::move(function));
  if (!first || !status_) return;
  const auto call = [](sqlite3_context* context, int /*count*/, sqlite3_value** values) {
    const auto* defined = static_cast<const Function*>(sqlite3_user_data(context));
    sqlite3_result_int64(context, (*defined)(sqlite3_value_int64(*values)));
  };
  Check(sqlite3_create_function(connection_.get(), name.c_str(), 1, SQLITE_UTF8, &kept->second,
                                call, nullptr, nullptr));
}

Result<std::string> PrepareFile(const fs::path& directory) {
  const fs::path file = fs::absolute(directory / kIndexFile);
  if (IsForeign(file)) {
    return Fail(Code::kIo, "{} is not oncelog's search index; move it, or set search_directory",
                file.native());
  }
  // What fails here fails again as SQLite opens the file. Its other files take this one's mode.
  std::error_code ignored;
  if (fs::create_directories(directory, ignored))
    fs::permissions(directory, fs::perms::owner_all, ignored);
  const int made = open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (made >= 0) close(made);
  for (const char* name : kIndexFiles) {
    fs::permissions(directory / name, fs::perms::group_all | fs::perms::others_all,
                    fs::perm_options::remove, ignored);
  }
  return file.native();
}

Result<bool> DeleteFiles(const fs::path& directory) {
  std::error_code error;
  if (!fs::is_directory(directory, error) || IsForeign(directory / kIndexFile)) return false;
  bool any = false;
  for (const char* name : kIndexFiles) {
    const fs::path file = directory / name;
    any |= fs::remove(file, error);
    if (error) return Fail(Code::kIo, "cannot delete {}: {}", file.native(), error.message());
  }
  return any;
}

}  // namespace oncelog::search
