#include "io/remote/key_answer.h"

#include <cJSON.h>

#include "base/clock.h"
#include "io/remote/setting_text.h"

#define DIGITS "0123456789"

/* "Z", "UTC", "+01:00" or "+0100", as seconds east of Greenwich. */
static bool read_zone(const char *text, long *offset)
{
    struct tm zone = {0};

    *offset = 0;
    if (strcasecmp(text, "Z") == 0 || strcmp(text, "UTC") == 0)
        return true;

    const char *end = strptime(text, "%z", &zone);
    *offset = zone.tm_gmtoff;
    return end && !*end;
}

static bool read_time(const char *text, uint64_t *time)
{
    struct tm parts = {0};
    uint64_t fraction = 0, unit = SECOND / 10;
    long offset;
    const char *at = strptime(text, "%Y-%m-%d", &parts);

    if (!at || !*at || !strchr("Tt ", *at))
        return false;
    at = strptime(at + 1, "%H:%M:%S", &parts);
    if (!at)
        return false;
    for (at += *at == '.'; *at && strchr(DIGITS, *at); at++) {
        fraction += unit * (uint64_t)(*at - '0');
        unit /= 10;
    }
    if (!read_zone(at + (*at == ' '), &offset))
        return false;

    /* Keys that are to last for ever often name the year 9999, which 64 bits of nanoseconds do not reach. */
    const time_t seconds = timegm(&parts) - offset;
    if (seconds < 0)
        *time = 0;
    else
        *time = (uint64_t)seconds < UINT64_MAX / SECOND ? (uint64_t)seconds * SECOND + fraction : UINT64_MAX;
    return true;
}

static const cJSON *member(const cJSON *json, const char *name)
{
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(json, name);

    return cJSON_IsNull(value) ? NULL : value;
}

static rf_status copy_member(const cJSON *json, const char *name, char *to, size_t room, rf_error *error)
{
    const cJSON *value = member(json, name);

    if (!value)
        return RF_OK;
    if (!cJSON_IsString(value) || strlen(value->valuestring) >= room)
        return rf_error_set(error, RF_ERR_FILE, "gave a `%s` that is no string of less than %zu bytes", name, room);
    memcpy(to, value->valuestring, strlen(value->valuestring) + 1);
    return RF_OK;
}

static rf_status read_answer(const cJSON *json, key_answer *a, rf_error *error)
{
    const char *raised = cJSON_GetStringValue(member(json, "Raised"));
    const cJSON *expiration = member(json, "Expiration");
    const bool is_bearer = member(json, "Token") && !member(json, "AccessKeyId");

    if (raised && consists_of(raised, strlen(raised), BUCKET_LETTERS))
        return rf_error_set(error, RF_ERR_FILE, "raised %.80s", raised);
    if (cJSON_GetNumberValue(member(json, "Version")) != 1)
        return rf_error_set(error, RF_ERR_FILE, "gave JSON whose `Version` is not 1");
    RETURN_ON_ERROR(copy_member(json, "AccessKeyId", a->id, sizeof a->id, error));
    RETURN_ON_ERROR(copy_member(json, "SecretAccessKey", a->secret, sizeof a->secret, error));
    RETURN_ON_ERROR(copy_member(json, is_bearer ? "Token" : "SessionToken", a->token, sizeof a->token, error));
    if (is_bearer ? !*a->token : !*a->id || !*a->secret)
        return rf_error_set(error, RF_ERR_FILE, "gave no `AccessKeyId` or no `SecretAccessKey`");
    if (expiration && !(cJSON_IsString(expiration) && read_time(expiration->valuestring, &a->expires)))
        return rf_error_set(error, RF_ERR_FILE, "gave an `Expiration` that is no time such as 2030-01-31T12:00:00Z");
    if (a->expires <= clock_read(CLOCK_REALTIME))
        return rf_error_set(error, RF_ERR_FILE, "gave keys that have expired, by this machine's clock");
    return RF_OK;
}

rf_status rfi_key_answer_parse(const char *text, key_answer *a, rf_error *error)
{
    cJSON *json = cJSON_ParseWithOpts(text, NULL, true);
    rf_status status;

    *a = (key_answer){.expires = UINT64_MAX};
    if (cJSON_IsObject(json))
        status = read_answer(json, a, error);
    else
        status = rf_error_set(error, RF_ERR_FILE, "gave something other than one object of JSON");
    cJSON_Delete(json);
    return status;
}
