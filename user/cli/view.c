/* unspool view: opens traces as a page in the user's browser. */
#include "base/invoking_user.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/convert.h"

/* Returns only on failure. A browser must not run as root for a user of sudo. */
[[nodiscard]] static struct error *exec_browser(const char *directory, const char *path)
{
	const char *browser = getenv("BROWSER");
	struct invoking_user user;

	if (invoking_user_find(&user)) {
		scoped(memory) char *runtime_directory = alloc_printf("/run/user/%u", user.uid);

		/* sudo removes this variable, and the browser finds the desktop session by it. */
		if (lchown(directory, user.uid, user.gid) ||
		    setenv("XDG_RUNTIME_DIR", runtime_directory, false) ||
		    invoking_user_become(&user))
			return error_from_errno("cannot switch to user %u", user.uid);
	}
	if (!browser || !*browser)
		browser = "xdg-open";
	log_message("opening %s", path);
	/* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): it runs as its own user */
	execlp(browser, browser, path, nullptr);
	return error_from_errno("cannot run %s; open the page yourself, or set BROWSER", browser);
}

/* The page stays, because a browser that is already running reads it after its launcher exits. */
[[nodiscard]] static struct error *view_traces(struct conversion *settings)
{
	scoped(memory) char *directory =
		alloc_printf("%s/unspool-XXXXXX", getenv("TMPDIR") ?: "/tmp");

	if (!mkdtemp(directory))
		return error_from_errno("cannot create %s", directory);

	scoped(memory) char *path = alloc_printf("%s/profile.html", directory);

	settings->destination.path = path;

	struct error *err = format_select(nullptr, path, &settings->destination.format) ?:
				    convert_traces(settings);

	if (err)
		rmdir(directory);
	return err ?: exec_browser(directory, path);
}

static int run_view(int argc, char **argv)
{
	static const struct argp_child children[] = {
		{&selection_argp, .group = 1}, {&embed_source_argp}, {}};
	static const struct argp argp = {nullptr, conversion_parse_option, "[TRACE|DIRECTORY...]",
					 "Open traces (default: " DEFAULT_TRACE_PATH
					 ") in $BROWSER, or in the default browser.",
					 children};
	scoped(selection) struct selection selection = {};
	struct conversion settings = {&selection};

	command_parse(&argp, argc, argv, &settings);
	return command_finish(view_traces(&settings));
}

static const struct command view_command = {"view", "Open traces in a browser", run_view};
REGISTER(command, view_command);
