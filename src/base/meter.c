#include "base/meter.h"

#include "base/text.h"

static void drop_oldest(Meter *meter, size_t count) {
    meter->count -= count;
    memmove(meter->marks, meter->marks + count, meter->count * sizeof(MeterMark));
}

void meter_add(Meter *meter, Time length, MeterMark mark) {
    Time width = MAX(1, length / MARKS_PER_WINDOW);
    MeterMark *marks = meter->marks;
    if (meter->count == METER_MARKS) {
        marks[1].count += marks[0].count;
        drop_oldest(meter, 1);
    }
    size_t place = meter->count;
    while (place && marks[place - 1].at / width > mark.at / width)
        place--;
    if (place && marks[place - 1].at / width == mark.at / width) {
        marks[place - 1].at = MAX(marks[place - 1].at, mark.at);
        marks[place - 1].count += mark.count;
        return;
    }
    memmove(marks + place + 1, marks + place, (meter->count - place) * sizeof mark);
    marks[place] = mark;
    meter->count++;
}

void meter_forget_until(Meter *meter, Time until) {
    size_t count = 0;
    while (count < meter->count && meter->marks[count].at <= until)
        count++;
    drop_oldest(meter, count);
}

void meter_keep(Meter *meter, int64_t count) {
    size_t first = meter->count;
    for (; first && count > 0; count -= meter->marks[first].count) {
        first--;
        meter->marks[first].count = MIN(meter->marks[first].count, count);
    }
    drop_oldest(meter, first);
}

int64_t meter_count_after(const Meter *meter, Time after) {
    int64_t count = 0;
    for (size_t i = meter->count; i-- && meter->marks[i].at > after;)
        count += meter->marks[i].count;
    return count;
}

Time meter_time_leaving(const Meter *meter, int64_t count) {
    for (size_t i = meter->count; i--;)
        if ((count -= meter->marks[i].count) < 0)
            return meter->marks[i].at;
    return INT64_MIN;
}

bool meter_is_ahead(const Meter *meter, int64_t count, Time length, Time now) {
    int64_t used = 0;
    for (size_t i = meter->count; i--;) {
        used += meter->marks[i].count;
        double part = (double)MAX(0, now - meter->marks[i].at) / (double)length + 0.05;
        if ((double)used > part * (double)count)
            return true;
    }
    return false;
}
