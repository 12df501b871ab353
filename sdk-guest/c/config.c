// Hands a plugin its config, and refuses the keys that it did not ask for.

#include "weirlog.h"

struct wl_asked {
    wl_bytes key;
    struct wl_asked *next;
};

wl_json wl_config_json(wl_config *config, const char *key) {
    struct wl_asked *asked = wl_alloc(sizeof *asked);
    *asked = (struct wl_asked){wl_text(key), config->asked};
    config->asked = asked;
    return wl_json_member(config->object, asked->key);
}

wl_bytes wl_config_text(wl_config *config, const char *key, const char *fallback) {
    wl_json value = wl_config_json(config, key);
    if (value.type != WL_JSON_ABSENT && value.type != WL_JSON_STRING) {
        config->refusal = wl_format("`%s` must be a string", key);
    }
    return value.type == WL_JSON_STRING ? wl_json_bytes(value) : wl_text(fallback);
}

int64_t wl_config_integer(wl_config *config, const char *key, int64_t fallback) {
    wl_json value = wl_config_json(config, key);
    int64_t number = fallback;
    if (value.type != WL_JSON_ABSENT && !wl_json_integer(value, &number)) {
        config->refusal = wl_format("`%s` must be a whole number", key);
    }
    return number;
}

wl_bytes wl_configure(const char *json) {
    wl_config config = {.object = wl_json_parse(wl_text(json))};
    if (config.object.type != WL_JSON_OBJECT) {
        return wl_text("the config is not a JSON object");
    }
    if (weirlog_plugin.configure) {
        weirlog_plugin.configure(&config);
    }
    for (wl_json item = {0}; !config.refusal.data && wl_json_next(config.object, &item);) {
        wl_bytes key = wl_json_bytes(item);
        const struct wl_asked *asked = config.asked;
        while (asked && !wl_equal(asked->key, key)) {
            asked = asked->next;
        }
        if (!asked) {
            return wl_format("unknown key `%.*s`", WL_SHOW(key));
        }
        wl_json_next(config.object, &item);
    }
    return config.refusal;
}
