//! Cuts stream plans into fragments and schedules them on workers.
