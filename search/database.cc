#include "search/database.h"

#include <sqlite3.h>

namespace oncelog::search {
namespace {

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

bool Database::Columns::IsNull(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

std::int64_t Database::Columns::Integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

double Database::Columns::Real(int column) const {
  return sqlite3_column_double(statement_, column);
}

std::string_view Database::Columns::Text(int column) const {
  const auto* text = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {text, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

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
    more = Check(code) && code == SQLITE_ROW && (!visit || visit(Columns(statement)));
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

void Database::Tidy() {
  if (prepared_.size() > 256) prepared_.clear();
}

}  // namespace oncelog::search
