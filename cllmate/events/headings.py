"""What event tables call their columns, the most telling heading first. Case, spaces and accents do not matter.

The languages are English, Spanish, Portuguese, French, German, Indonesian, Chinese and Vietnamese.
"""

from enum import Enum, auto

STAMPS = "begin_date_time start_date_time datetime datetime_utc time time_utc timestamp fecha_y_hora 发生时间 时间"
STATE = (
    "state province state_abbr state_name province_name state_province province_state state_territory state_ut admin1 "
    "admin1_name adm1 adm1_name adm1_en governorate oblast voivodeship departamento estado provincia "
    "entidad_federativa uf gouvernorat wilaya bundesland provinsi propinsi "
    "省份 省 省区 省级 tỉnh tỉnh_thành tỉnh_thành_phố"
)
COUNTRY = (
    "country country_name country_territory country_area country_or_area country_or_territory country_region admin0 "
    "admin0_name adm0 adm0_name adm0_en pais pays land negara 国家 国家地区 国别 quốc_gia"
)
# Headings that count only if their cells bear them out, as a "Region" may be a continent and a "Department" an office.
MAYBE = {
    "country": "country_code country_iso country_iso2 country_iso3 iso iso2 iso3 iso_a2 iso_a3 iso_code iso2_code "
    "iso3_code alpha2 alpha3 cc ctry cntry countries nation territory codigo_pais code_pays staat landercode "
    "kode_negara 国家代码 nước",
    "state": "state_code province_code st prov department dept depto dpto prefecture canton kanton emirate division "
    "state_region region region_name regiao comunidad_autonoma ccaa entidad etat territory wilayah 地区 自治区 vùng",
}
# "Lat °S" and "longitude_west"
LAT_SIDES, LON_SIDES = (
    " ".join(
        f"{name}_{unit}{side}" for name in names.split() for unit in ("", "deg", "degrees") for side in sides.split()
    )
    for names, sides in [
        ("lat latitude latitud", "n north s south sur sul sud"),
        ("lon long longitude longitud", "e east w west oeste ouest"),
    ]
)
COLUMNS = {
    "id": "id event_id disno no serial codigo identifiant nr nomor 编号",
    "event": "event_type disaster_subtype disaster_type hazard_type incident_type event hazard disaster phenomenon "
    "tipo_de_evento tipo_evento tipo_de_desastre evento desastre fenomeno type_d'evenement evenement alea phenomene "
    "ereignisart ereignistyp ereignis jenis_bencana jenis_kejadian bencana kejadian "
    "type category event_name tipo typ jenis 事件类型 灾害类型 灾种 事件 loại_thiên_tai",
    "type": "disaster_type",  # EM-DAT's classes, from narrow to wide
    "subgroup": "disaster_subgroup hazard_subgroup subgroup",
    "group": "disaster_group hazard_group hazard_category group category",
    "date": "date begin_date start_date event_date incident_begin_date began start from_date date_utc "
    "fecha fecha_inicio fecha_de_inicio fecha_del_evento data data_inicio data_de_inicio data_do_evento "
    "date_debut date_de_debut debut datum beginn startdatum tanggal tanggal_kejadian 日期 开始日期 发生日期 ngày "
    f"{STAMPS} begin_time start_time",
    "year": "start_year begin_year year ano annee jahr tahun 年",
    "month": "start_month begin_month month mes mois monat bulan 月",
    "day": "start_day begin_day day dia jour tag tanggal 日",
    "year_month": "begin_yearmonth",
    "time": f"begin_time start_time event_time local_time hora heure uhrzeit jam waktu giờ {STAMPS}",
    "time_zone": "cz_timezone time_zone tz utc_offset zona_horaria fuso_horario fuseau_horaire zeitzone "
    "zona_waktu 时区",
    "end_date": "end_date incident_end_date ended end to_date end_date_time fecha_fin fecha_de_fin data_fim "
    "data_de_fim date_fin date_de_fin ende enddatum tanggal_selesai 结束日期",
    "end_year": "end_year",
    "end_month": "end_month",
    "end_day": "end_day",
    "end_year_month": "end_yearmonth",
    "place": "place location place_name locality village lugar ubicacion localidad local localidade lieu localite ort "
    "lokasi desa 地点 địa_điểm",
    "city": "city town municipality ciudad municipio cidade ville commune stadt gemeinde kota kecamatan 乡镇 镇 "
    "thành_phố",
    "county": "county county_name district cz_name_str cz_name designated_area admin2 condado distrito departement "
    "landkreis kreis kabupaten kabupaten_kota kab_kota 区县 县区 县 区 县市区 huyện quận_huyện",
    "prefecture": "地级市 地市 城市 市 市州",  # a Chinese city, which holds its counties
    "state": STATE,
    "country": COUNTRY,
    "lat": f"lat latitude begin_lat start_lat latitud breitengrad breite lintang 纬度 北纬 南纬 vĩ_độ {LAT_SIDES}",
    "lon": "lon longitude long lng begin_lon start_lon longitud langengrad laengengrad lange bujur "
    f"经度 东经 西经 kinh_độ {LON_SIDES}",
    "cause": "cause main_cause flood_cause caused_by trigger landslide_trigger triggered_by origin "
    "causa ursache penyebab 原因",
    "cz_type": "cz_type",  # whether NOAA's `county` is one, a forecast zone or a marine zone
}


class Role(Enum):
    """What a column says of a harm. A row's amount is from the first of these that it has."""

    WHOLE = auto()  # of which only the most telling column is read
    PART = auto()  # such columns add up
    WIDER = auto()  # as WHOLE, but it includes another harm
    OVERLAPPING = auto()  # such columns may count the same people, so the largest is taken
    SIGN = auto()  # it shows the harm, but counts it in houses, hectares or a second currency
    FLAG = auto()  # DesInventar's, in which -1 is yes


# Without one in its heading, such a column may hold a grade.
NEED_A_CURRENCY = "damage damages loss losses perdidas danos prejuizos degats dommages schaden kerugian thiethai"
# A heading may also have a unit, and words such as "total" and "number of".
HARM_COLUMNS = {
    "deaths": {
        Role.WHOLE: "total_deaths deaths dead killed fatalities fatality death death_toll fat muertos muertes "
        "fallecidos mortos mortes obitos morts deces tote todesopfer meninggal 死亡人数 死亡人口 死亡 người_chết",
        Role.PART: "deaths_direct deaths_indirect direct_deaths indirect_deaths fatalities_direct fatalities_indirect "
        "direct_fatalities indirect_fatalities",
        Role.FLAG: "with_deaths hay_muertos",
    },
    "injuries": {
        Role.WHOLE: "total_injuries total_injured injuries injured injury inj heridos lesionados feridos blesses "
        "verletzte terluka luka_luka 受伤人数 受伤人口 受伤 người_bị_thương",
        Role.PART: "injuries_direct injuries_indirect direct_injuries indirect_injuries",
        Role.FLAG: "with_injured hay_heridos",
    },
    "people displaced": {
        Role.WHOLE: "total_displaced displaced desplazados deslocados deplaces mengungsi",
        Role.PART: "no_affected no_homeless",  # EM-DAT's, whose total also has the injured
        Role.WIDER: "total_affected",
        Role.OVERLAPPING: "affected directly_affected indirectly_affected victims homeless evacuated evacuees "
        "relocated afectados damnificados evacuados reubicados afetados desabrigados desalojados sinistres evacues "
        "betroffene evakuierte menderita terdampak 受灾人口 受灾人数 转移人数 紧急转移安置人口 người_sơ_tán",
        Role.FLAG: "with_affected with_victims with_evacuated with_relocated "
        "hay_afectados hay_damnificados hay_evacuados hay_reubicados",
    },
    "property damage": {
        Role.WHOLE: "property_damage damage_property property_damages property_loss property_losses sachschaden",
        Role.WIDER: "total_damage total_damages economic_loss economic_losses economic_damage valorus "
        f"直接经济损失 经济损失 {NEED_A_CURRENCY} total_damage_adjusted total_damages_adjusted",
        Role.SIGN: "losses_local perdidas_local valorloc houses_destroyed houses_damaged viviendas_destruidas "
        "viviendas_afectadas vivdest vivafec",
        Role.FLAG: "with_houses_destroyed with_houses_affected hay_vivdest hay_vivafec",
    },
    "crop damage": {
        Role.WHOLE: "crop_damage damage_crops crops_damage crop_damages crop_loss crop_losses 农业经济损失",
        Role.SIGN: "damages_in_crops_ha crop_damage_ha danos_cultivos_ha nhectareas",
    },
}
INCLUDED = {"people displaced": "injuries", "property damage": "crop damage"}  # in a WIDER column

# Headings that show whose table it is.
NOAA = "cz_name cz_name_str cz_timezone"
FEMA = "disaster_number fema_declaration_string"
DARTMOUTH = "validation"
ALL_HAZARDS = f"{FEMA} disno disaster_group disaster_subgroup disaster_subtype datacards serial jenis_bencana"
