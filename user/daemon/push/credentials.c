#include "daemon/push/credentials.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/buffer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HEADER_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."
#define MATCHES_ANY(text, ...) matches_any(text, (const char *const[]){__VA_ARGS__, nullptr})

static constexpr size_t MAX_FILE_SIZE = 32 << 10;

/* Returns whether text matches one of the null-terminated glob patterns, ignoring case. */
static bool matches_any(const char *text, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (fnmatch(*patterns, text, FNM_CASEFOLD) == 0)
			return true;
	return false;
}

static char *trim_whitespace(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, " \t");
}

/* Like strsep(), for lines that end in LF, CRLF or CR. */
static char *split_line(char **remainder)
{
	bool ends_in_crlf = strncmp(*remainder + strcspn(*remainder, "\r\n"), "\r\n", 2) == 0;

	return strsep(remainder, ends_in_crlf ? "\n" : "\r\n");
}

static bool contains_class(const char *text, int (*is_in_class)(int))
{
	for (; *text; text++)
		if (is_in_class((unsigned char)*text))
			return true;
	return false;
}

static int is_non_ascii(int byte)
{
	return !isascii(byte);
}

static void add_secret(struct credentials *credentials, const char *secret)
{
	if (*secret)
		vector_push(&credentials->secrets, alloc_string(secret));
}

/* A request has one Authorization header, so a second source for it would be ignored. */
[[nodiscard]] static struct error *reserve_authorization(struct credentials *credentials)
{
	if (credentials->has_authorization)
		return error_create(EINVAL, "expected one token, USER:PASSWORD or Authorization "
					    "header, got a second; start a comment with '#'");
	credentials->has_authorization = true;
	return nullptr;
}

[[nodiscard]] static struct error *add_header(struct credentials *credentials, const char *name,
					      const char *value)
{
	const char *space = strrchr(value, ' ');

	if (!isalpha((unsigned char)*name) || name[strspn(name, HEADER_NAME_CHARACTERS)] ||
	    MATCHES_ANY(name, "user", "username", "password"))
		return error_create(EINVAL, "expected a header name before ': '; write "
					    "USER:PASSWORD on one line, without a space");
	if (!*value)
		return error_create(EINVAL, "expected a header value after ':', got none");
	if (contains_class(value, is_non_ascii))
		return error_create(EINVAL, "expected ASCII, got another character");
	if (strchr("\"'", *value))
		return error_create(EINVAL, "expected a value without quotes");
	if (MATCHES_ANY(name, "authorization"))
		TRY(reserve_authorization(credentials));
	vector_push(&credentials->headers, alloc_printf("%s: %s", name, value));
	add_secret(credentials, space ? space + 1 : value);
	return nullptr;
}

[[nodiscard]] static struct error *add_token(struct credentials *credentials, const char *line)
{
	bool has_scheme = MATCHES_ANY(line, "bearer *", "basic *", "apikey *", "token *");
	const char *token = has_scheme ? strchr(line, ' ') + 1 : line;
	scoped(memory) char *value = alloc_printf("%s%s", has_scheme ? "" : "Bearer ", line);

	if (strpbrk(token, " \"',;") || MATCHES_ANY(token, "*=[!=]*"))
		return error_create(EINVAL, "expected TOKEN, USER:PASSWORD or 'Name: value', got "
					    "a token with a space, quote, comma, ';' or inner '='");
	return add_header(credentials, "Authorization", value);
}

[[nodiscard]] static struct error *add_basic_authentication(struct credentials *credentials,
							    const char *user, const char *password)
{
	if (MATCHES_ANY(user, "x-*", "*-key", "*-token", "*-id", "*-secret"))
		return error_create(EINVAL, "this could be a header or USER:PASSWORD; write "
					    "'Name: value' or 'Authorization: Basic BASE64'");
	if (strpbrk(user, " =\"'"))
		return error_create(EINVAL, "expected USER:PASSWORD, got a user name with a space, "
					    "quote or '='");
	TRY(reserve_authorization(credentials));
	credentials->user_and_password = alloc_printf("%s:%s", user, password);
	add_secret(credentials, *password ? password : user);
	add_secret(credentials, "Basic ");
	return nullptr;
}

[[nodiscard]] static struct error *parse_line(struct credentials *credentials, char *line)
{
	if (!*line || *line == '#')
		return nullptr;
	if (contains_class(line, iscntrl))
		return error_create(EINVAL, "expected printable text, got a control character");
	if (MATCHES_ANY(line, "*\u00a0*", "*\u200b*", "*\ufeff*"))
		return error_create(EINVAL, "expected printable text, got a no-break or "
					    "zero-width space");
	if (strstr(line, " #"))
		return error_create(EINVAL, "' #' could start a comment or be part of the value; "
					    "put a comment on its own line");

	char *value = line;
	const char *name = strsep(&value, ":");

	if (!value)
		return add_token(credentials, line);
	if (*value == ' ' ||
	    MATCHES_ANY(name, "x-scope-orgid", "authorization", "proxy-authorization", "cookie"))
		return add_header(credentials, name, trim_whitespace(value));
	return add_basic_authentication(credentials, name, value);
}

struct error *credentials_parse(const char *text, struct credentials *out)
{
	size_t mark_size = strlen(BYTE_ORDER_MARK);
	scoped(memory) char *copy =
		alloc_string(text + (strncmp(text, BYTE_ORDER_MARK, mark_size) ? 0 : mark_size));
	char *remainder = copy;

	for (size_t line_number = 1; remainder; line_number++) {
		struct error *err = parse_line(out, trim_whitespace(split_line(&remainder)));

		if (err)
			return error_wrap(err, "line %zu of the credentials", line_number);
	}
	if (!out->secrets.count)
		return error_create(ENODATA, "the credentials are empty: expected TOKEN, "
					     "USER:PASSWORD or 'Name: value'");
	return nullptr;
}

struct error *credentials_read(const char *path, struct credentials *out)
{
	scoped(stream) FILE *file = fopen(path, "re");
	scoped(buffer) struct buffer text = {};

	/* Messages omit path, because a user may have passed the token itself. */
	if (file)
		text.size =
			fread(buffer_reserve(&text, MAX_FILE_SIZE + 1), 1, MAX_FILE_SIZE + 1, file);
	if (!file || ferror(file))
		return error_from_errno("cannot read the credentials file");
	if (text.size > MAX_FILE_SIZE)
		return error_create(EFBIG, "the credentials file exceeds the limit of %zu bytes",
				    MAX_FILE_SIZE);

	size_t length = strlen(buffer_get_string(&text));

	if (length != text.size)
		return error_create(EINVAL,
				    "the credentials file has a NUL at byte %zu, as UTF-16 does: "
				    "expected UTF-8",
				    length);
	return credentials_parse(text.data, out);
}

void credentials_release(struct credentials *credentials)
{
	vector_for_each(header, &credentials->headers)
		free(*header);
	vector_for_each(secret, &credentials->secrets)
		free(*secret);
	free(credentials->headers.items);
	free(credentials->secrets.items);
	free(credentials->user_and_password);
	*credentials = (struct credentials){};
}

bool credentials_appear_in(const struct credentials *credentials, const char *text)
{
	vector_for_each(secret, &credentials->secrets)
		if (strstr(text, *secret))
			return true;
	return false;
}
