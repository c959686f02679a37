#pragma once

#include <boost/beast/http/basic_parser.hpp>
#include <unordered_map>

#include "server/http.h"

// Between Beast's reading and writing of HTTP, and our requests and responses.
namespace oncelog::server {

// Keeps only the headers that a Request has. Of two with one name, the first counts.
class RequestParser final : public boost::beast::http::basic_parser<true> {
 public:
  // `request` must outlive it.
  explicit RequestParser(Request& request);

  bool expects_continue() const { return expects_continue_; }

 private:
  using Text = boost::beast::string_view;
  using ErrorCode = boost::system::error_code;
  using Length = boost::optional<std::uint64_t>;

  void on_request_impl(boost::beast::http::verb, Text method, Text target, int,
                       ErrorCode&) override;
  void on_field_impl(boost::beast::http::field field, Text name, Text value, ErrorCode&) override;
  void on_body_init_impl(const Length& length, ErrorCode&) override;
  std::size_t on_body_impl(Text piece, ErrorCode&) override;
  std::size_t on_chunk_body_impl(std::uint64_t, Text piece, ErrorCode& error) override;
  void on_header_impl(ErrorCode&) override { past_header_ = true; }
  void on_response_impl(int, Text, int, ErrorCode&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, ErrorCode&) override {}
  void on_finish_impl(ErrorCode&) override {}

  Request& request_;
  bool expects_continue_ = false;
  bool past_header_ = false;
};

// The status lines and headers of responses. Most differ only in their length, so it keeps those.
class Heads {
 public:
  // Valid until the next call.
  const std::string& Of(const Response& response, bool keep_alive);
  static std::string Continue();

 private:
  std::unordered_map<std::size_t, std::string> usual_;  // By the body's length.
  std::string other_;
};

}  // namespace oncelog::server
