#include "profile/command_line.h"

#include <ctype.h>

#include "base/buffer.h"

#define REDACTED "***"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

constexpr size_t MAX_OPTION_LENGTH = 40;

/* Source code, build inputs and configuration. Not "com" or "org", which end host names. */
static const char *const file_extensions[] = {
	"a",	 "asm",	 "awk",	  "bash", "c",	  "c++",  "cc",	 "cfg", "cjs",	 "clj",
	"cmake", "conf", "cpp",	  "cs",	  "csv",  "cu",	  "cxx", "d",	"dart",	 "dll",
	"erl",	 "ex",	 "exs",	  "f",	  "f90",  "go",	  "gz",	 "h",	"hh",	 "hpp",
	"hs",	 "i",	 "ii",	  "ini",  "jar",  "java", "jl",	 "js",	"json",	 "jsx",
	"kt",	 "ll",	 "log",	  "lua",  "make", "mjs",  "mk",	 "ml",	"ninja", "o",
	"php",	 "pl",	 "proto", "py",	  "r",	  "rb",	  "rs",	 "s",	"scala", "sh",
	"so",	 "sql",	 "swift", "tar",  "tex",  "toml", "ts",	 "tsx", "txt",	 "war",
	"wasm",	 "xml",	 "xz",	  "yaml", "yml",  "zig",  "zip", "zst", nullptr,
};

/* A bare "/" is not enough: a base64 key can start with one. */
static const char *const path_prefixes[] = {"./",    "../",   "/bin/", "/sbin/",
					    "/usr/", "/opt/", nullptr};

static const char *const subcommands[] = {
	"bench", "build", "check",  "compile", "install", "master", "process",
	"run",	 "serve", "server", "start",   "test",	  "worker", nullptr,
};

static const char *const credential_terms[] = {"auth", "cred",	 "key",	  "pass",
					       "pw",   "secret", "token", nullptr};

struct redactor {
	struct buffer output;
	const char *program;
	const char *previous_argument;
	bool is_previous_redacted;
	bool is_past_subcommands;
};

static bool list_contains(const char *const *list, const char *text)
{
	while (*list && strcasecmp(*list, text) != 0)
		list++;
	return *list;
}

/* False for a URL, an assignment, USER:PASSWORD and a script, because of their punctuation. */
static bool is_plain_path(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		unsigned char byte = text[i];

		if (isascii(byte) && !isalnum(byte) && !strchr("/._+-", byte))
			return false;
	}
	return true;
}

static bool is_input_file(const char *argument)
{
	const char *dot = strrchr(argument, '.');

	if (*argument == '-' || !is_plain_path(argument, strlen(argument)))
		return false;
	for (const char *const *prefix = path_prefixes; *prefix; prefix++)
		if (strncmp(argument, *prefix, strlen(*prefix)) == 0)
			return true;
	return dot && list_contains(file_extensions, dot + 1);
}

/* Returns the length of "-x" or "--name", or 0. In "-pVALUE" the name has no visible end. */
static size_t get_option_name_length(const char *argument)
{
	if (argument[0] != '-')
		return 0;
	if (argument[1] != '-')
		return isalpha((unsigned char)argument[1]) && !argument[2] ? 2 : 0;

	size_t length = strspn(argument, LOWER_CASE "-_");

	return length <= MAX_OPTION_LENGTH && (!argument[length] || argument[length] == '=') ?
		       length :
		       0;
}

/* The argument after such an option is redacted even if it looks like a file or an option. */
static bool is_credential_option(const char *argument)
{
	if (*argument != '-' || strchr(argument, '='))
		return false;
	for (const char *const *term = credential_terms; *term; term++)
		if (strcasestr(argument, *term))
			return true;
	return strcasecmp(argument, "-p") == 0;
}

static bool is_python_module(const struct redactor *redactor, const char *argument)
{
	return !redactor->is_past_subcommands && strcmp(redactor->previous_argument, "-m") == 0 &&
	       strncmp(basename(redactor->program), "python", strlen("python")) == 0 &&
	       is_plain_path(argument, strlen(argument));
}

/* Returns how many leading bytes of `argument` are on the allowlist. */
static size_t get_allowed_length(const struct redactor *redactor, const char *argument)
{
	if (is_credential_option(redactor->previous_argument))
		return 0;
	if (is_input_file(argument) || is_python_module(redactor, argument) ||
	    (!redactor->is_past_subcommands && list_contains(subcommands, argument)))
		return strlen(argument);
	return get_option_name_length(argument);
}

static void append_argument(struct redactor *redactor, const char *argument)
{
	size_t length = get_allowed_length(redactor, argument);

	if (length || !redactor->is_previous_redacted) {
		buffer_append_char(&redactor->output, '\0');
		buffer_append(&redactor->output, argument, length);
		if (!length || argument[length])
			buffer_append_string(&redactor->output, length ? "=" REDACTED : REDACTED);
	}
	redactor->is_past_subcommands |=
		!length || (*argument == '-' && strcmp(argument, "-m") != 0);
	redactor->is_previous_redacted = !length;
	redactor->previous_argument = argument;
}

/* A title such as "nginx: worker process" ends its first word with a colon. */
static void append_program(struct redactor *redactor)
{
	size_t length = strlen(redactor->program);
	bool is_title = length && redactor->program[length - 1] == ':';

	redactor->is_previous_redacted = !is_plain_path(redactor->program, length - is_title);
	buffer_append_string(&redactor->output,
			     redactor->is_previous_redacted ? REDACTED : redactor->program);
}

string_id profile_add_command_line(struct profile *profile, const char *arguments, size_t size,
				   bool is_full)
{
	if (is_full || !size)
		return profile_add_bytes(profile, arguments, size);

	scoped(memory) char *words = alloc_copy(arguments, size);
	struct redactor redactor = {.program = words, .previous_argument = ""};

	/* A process that sets its title puts all its arguments into the first, with spaces. */
	for (char *byte = words; *byte; byte++)
		if (*byte == ' ')
			*byte = '\0';
	append_program(&redactor);
	for (size_t offset = strlen(words) + 1; offset < size; offset += strlen(words + offset) + 1)
		if (words[offset])
			append_argument(&redactor, words + offset);

	string_id id = profile_add_bytes(profile, redactor.output.data, redactor.output.size);

	buffer_release(&redactor.output);
	return id;
}
